import pytest

from support.fake_tools import FAKES, PROJECT


@pytest.fixture(params=FAKES, ids=lambda fake: fake.name)
def tool(request, closecall, store, monkeypatch):
    """A fake of each tool, behind the link `prod`."""
    with request.param() as fake:
        monkeypatch.setenv("TOOL_KEY", fake.key)
        closecall(
            "link",
            "prod",
            "--to",
            fake.name,
            "--url",
            fake.url,
            "--project",
            PROJECT,
            "--key-env",
            "TOOL_KEY",
        )
        yield fake
