"""Stands for a user who agrees at once: follows a URL's redirects. Name it in BROWSER, as `COMMAND`."""

import sys
import urllib.request

COMMAND = f"{sys.executable} {__file__} %s &"

if __name__ == "__main__":
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(sys.argv[1]).close()
