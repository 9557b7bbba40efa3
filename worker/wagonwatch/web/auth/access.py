"""Who is asking, and whether they may."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field

from wagonwatch.web.auth.tokens import SESSION_SECONDS, Person, Tokens
from wagonwatch.web.errors import problems

router = APIRouter(tags=["access"], responses=problems(401, 403))

_COOKIE = "wagonwatch_session"
_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_BEARER = HTTPBearer(auto_error=False, description="Needed only if the server has tokens.")


class SignIn(BaseModel):
    token: str = Field(max_length=1000)


class Session(Person):
    uses_tokens: bool


async def _viewer(
    request: Request, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]
) -> Person:
    tokens: Tokens = request.app.state.tokens
    if not tokens:
        return Person(name="local operator", role="operator")
    if bearer:
        person = tokens.holder(bearer.credentials)
    else:
        person = tokens.session_holder(request.cookies.get(_COOKIE, ""))
    if person:
        return person
    raise HTTPException(401, "Send a token as `Authorization: Bearer SECRET`, or sign in.", _CHALLENGE)


signed_in = Depends(_viewer)


async def _operator(person: Annotated[Person, signed_in]) -> Person:
    if person.role != "operator":
        raise HTTPException(403, f"The token of {person.name} may only view. Ask for an operator's token.")
    return person


Operator = Annotated[Person, Depends(_operator)]


@router.get("/session")
async def read_session(request: Request, person: Annotated[Person, signed_in]) -> Session:
    """The name that goes into an alert's history."""
    return Session(name=person.name, role=person.role, uses_tokens=bool(request.app.state.tokens))


@router.post("/session", responses=problems(400, 413, 422))
async def sign_in(request: Request, response: Response, given: SignIn) -> Session:
    """Exchange a token for a browser's cookie, which lasts a week."""
    tokens: Tokens = request.app.state.tokens
    secret = given.token.strip()
    person = tokens.holder(secret)
    if not person:
        raise HTTPException(401, "That token is not known here.", _CHALLENGE)
    # Behind a proxy that ends TLS, only the Origin shows that the browser uses HTTPS.
    secure = request.headers.get("origin", request.url.scheme).startswith("https")
    response.set_cookie(
        _COOKIE, tokens.session(secret), SESSION_SECONDS, secure=secure, httponly=True, samesite="strict"
    )
    return Session(name=person.name, role=person.role, uses_tokens=True)


@router.delete("/session", status_code=204)
async def sign_out(response: Response) -> None:
    response.delete_cookie(_COOKIE)
