"""Headless Chromium, which can reach no host, for the tests and the picture of the pages."""

import os
import shutil

from selenium import webdriver


def is_installed():
    return all(map(shutil.which, ["chromium", "chromedriver"]))


def start_chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    quiet = "background-networking", "component-update", "sync", "quic", "gpu"
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    offline = "--host-resolver-rules=MAP * ~NOTFOUND"
    for flag in "--headless", offline, *(f"--disable-{name}" for name in quiet), *as_root:
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def set_screen(browser, width, height, scheme="light"):
    """Unlike a window, this can be as narrow as a phone."""
    size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    feature = {"name": "prefers-color-scheme", "value": scheme}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})
