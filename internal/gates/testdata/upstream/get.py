"""Prints what a URL answers to an Authorization header, through the library named first."""

import importlib
import sys
import urllib.request

library, url, authorization = sys.argv[1:]
headers = {"Authorization": authorization}
if library == "urllib":
    print(urllib.request.urlopen(urllib.request.Request(url, headers=headers)).read().decode())
else:
    print(importlib.import_module(library).get(url, headers=headers).text)
