"""Signing in with the admin token or the read-only one."""

import re

from meter.web import sessions
from meter.web.access import Access
from meter.web.asking import Answer, Ask
from meter.web.console.pages import Pages, redirect, render
from meter.web.failures import Failure

pages = Pages()

# Browsers read a leading `//` or `/\` as another site.
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*").fullmatch


def _next_page(ask: Ask) -> str:
    return page if _OWN_PAGE(page := ask.fields.get("next", "")) else "/"


@pages.get("/sign-in", Access.PUBLIC)
def sign_in_form(ask: Ask) -> Answer:
    if not ask.collector.settings.admin_token:
        return redirect("/")
    return render(ask, None, "sign_in.html", next=_next_page(ask))


@pages.post("/sign-in", sign_in_form, Access.PUBLIC)
def sign_in(ask: Ask) -> Answer:
    token = ask.fields.get("token", "").strip()
    if (role := sessions.role_of_token(ask.collector.settings, token)) is None:
        raise Failure("unauthorized", "That is neither the admin token nor the read-only one.")
    response = redirect(_next_page(ask))
    response.set_cookie(
        sessions.COOKIE,
        sessions.new_session(token, role),
        max_age=sessions.SESSION_SECONDS,
        httponly=True,
        samesite="Lax",
        secure=ask.https or None,
    )
    return response


@pages.post("/sign-out", sign_in_form, Access.PUBLIC)
def sign_out(ask: Ask) -> Answer:
    response = redirect("/sign-in")
    response.del_cookie(sessions.COOKIE)
    return response
