"""Reading links and figures out of a page."""

import html
import re


def figures(page):
    """Every amount, as it is marked up and as it reads."""
    found = re.findall(r'<data value="([^"]+)"[^>]*>(.*?)</data>', page)
    return [(value, re.sub("<[^>]+>", "", text)) for value, text in found]


def amounts(page):
    return [value for value, _ in figures(page)]


def links(page, path):
    """Each link to that path, with its text."""
    found = re.findall(rf'<a[^>]* href="({re.escape(path)}\?[^"]*)"[^>]*>(.*?)</a>', page, re.S)
    return [(html.unescape(href), re.sub("<[^>]+>", "", text).strip()) for href, text in found]


def value_of(page, name):
    return html.unescape(re.search(f'name="{name}" value="([^"]*)"', page)[1])


def action_of(page, path):
    return html.unescape(re.search(f'action="({re.escape(path)}[^"]*)"', page)[1])
