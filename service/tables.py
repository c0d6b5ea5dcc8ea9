"""Every table, for what works on the database as a whole."""

from .fleet import models as fleet
from .maintenance import models as maintenance
from .models import Base
from .notifications import models as notifications
from .sign_ins import models as sign_ins

# Importing a module adds its tables to the metadata.
_MODULES = (fleet, maintenance, notifications, sign_ins)

metadata = Base.metadata
