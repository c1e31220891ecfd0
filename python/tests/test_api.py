"""A public name is supported for good, so none comes or goes by accident."""

from api_listing import SAVED, listing


def test_the_public_names_are_those_listed():
    saved, found = set(SAVED.read_text().splitlines()), set(listing())
    changes = [f"{'+' if line in found else '-'} {line}" for line in sorted(saved ^ found)]
    advice = "If that is meant, run: .venv/bin/python python/tests/api_listing.py"
    assert not changes, "\n".join(["The public API changed:", *changes, advice])
