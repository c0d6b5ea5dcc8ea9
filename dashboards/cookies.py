"""The sign-in cookie, and the proof that a form came from one of our pages in the same browser."""

import hmac
import secrets
from urllib.parse import urlsplit

from fastapi import Request, Response

from ..core import settings
from ..service.sign_ins.browsers import LIFETIME


def secret_of(request: Request) -> str:
    return request.cookies.get(_name(request), "")


def remember(request: Request, response: Response, secret: str) -> None:
    """An empty secret removes the cookie. Lax, so that a link from a chat or a pull request opens signed in."""
    seconds = int(LIFETIME.total_seconds()) if secret else 0
    response.set_cookie(_name(request), secret, seconds, secure=_is_https(request), httponly=True, samesite="lax")


def form_proof(secret: str, salt: str | None = None) -> str:
    """Salted afresh for each page, so that the size of a compressed page gives nothing away."""
    salt = secrets.token_hex(8) if salt is None else salt
    return f"{salt}.{hmac.new(secret.encode(), salt.encode(), 'sha256').hexdigest()}"


def is_own_form(request: Request, proof: str) -> bool:
    # Another port or subdomain counts as the same site, and could have planted a cookie of its own.
    if request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin" or not (secret := secret_of(request)):
        return False
    return hmac.compare_digest(proof.encode(), form_proof(secret, proof.partition(".")[0]).encode())


def _name(request: Request) -> str:
    """Browsers share cookies between the ports of a host, where two servers would sign each other out."""
    port = request.headers.get("Host", "").rpartition(":")[2]
    return f"normwatch_{port}" if port.isascii() and port.isdecimal() else "normwatch"


def _is_https(request: Request) -> bool:
    public = urlsplit(settings.public_url() or "")
    forwarded = request.headers.get("X-Forwarded-Proto", "").partition(",")[0].strip()
    return "https" in (request.scope["scheme"], forwarded) or (
        public.scheme == "https" and public.netloc == request.headers.get("Host")
    )
