import pytest

from normwatch.dashboards.hosts import host_of


@pytest.mark.parametrize(
    ("url", "diff"),
    [
        ("https://github.com/us/norms.git", "https://github.com/us/norms/compare/a...b"),
        ("https://x-token:p@ss@github.com/us/norms/", "https://github.com/us/norms/compare/a...b"),
        ("git@github.com:us/norms.git", "https://github.com/us/norms/compare/a...b"),
        ("ssh://git@ssh.github.com:443/us/norms.git", "https://github.com/us/norms/compare/a...b"),
        ("ssh://git@gitlab.example:2222/a/b/c.git", "https://gitlab.example/a/b/c/-/compare/a...b"),
        ("http://git.example:3000/us/my norms?token=secret", "http://git.example:3000/us/my%20norms/compare/a...b"),
        ("git@bitbucket.org:us/norms.git", "https://bitbucket.org/us/norms/branches/compare/b%0Da"),
    ],
)
def test_a_clone_address_gives_links_without_its_credentials(url, diff):
    assert host_of(url).diff("a", "b") == diff


@pytest.mark.parametrize(
    "url",
    [
        None,
        "/srv/norms.git",
        "file:///srv/norms",
        "javascript://x/%0Aalert(1)",
        "https://me:12/34@host/x",
        "http://[/x",
    ],
)
def test_a_local_or_doubtful_address_gives_none(url):
    assert host_of(url) is None
