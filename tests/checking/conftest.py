from tests.driver.conftest import command, layers, rosec  # noqa: F401
