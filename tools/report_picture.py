"""Make docs/report.png: the page of the tutorial's run. It needs Chromium.

python -m tools.report_picture
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.browser import set_screen, start_chromium

PICTURE = Path(__file__).parents[1] / "docs/report.png"
COMMANDS = {  # with the exit code of each
    "generate suite --profile PRO-INT --size smoke": 0,
    "check suite --backend tosa_ref.faulty_backend:run --html report.html": 2,
}


def main():
    with TemporaryDirectory() as folder, start_chromium() as browser:
        for words, code in COMMANDS.items():
            command = [sys.executable, "-m", "tosa_ref_cli", *words.split()]
            if subprocess.run(command, cwd=folder).returncode != code:
                sys.exit(f"tosa-ref {words} did not exit {code}")
        set_screen(browser, 1200, 706)
        browser.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
        browser.get(Path(folder, "report.html").as_uri())
        browser.save_screenshot(PICTURE)


if __name__ == "__main__":
    main()
