"""Each module defines `command`, which is named after it and imported only when it is used."""
