"""A Schema Registry with Confluent's API. Calls block, so the running bridge makes them on a thread."""

import os
import ssl
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx

from wagonwatch.adapters.settings import read_secret
from wagonwatch.core.errors import UserError
from wagonwatch.ingest.message import UnmappableError

_TIMEOUT_SECONDS = 10
_MAX_REFERENCES = 200
# The registry's own codes for an unknown subject, version and schema. Any other 404 means a wrong URL.
_NOT_REGISTERED = (40401, 40402, 40403)


class RegistryUnavailableError(UserError):
    """The fault is not the message's, so the bridge waits."""


class Schema(NamedTuple):
    type: str
    text: str
    # The name and text of all that it refers to, each after what that refers to.
    references: dict[str, str]


class SchemaRegistry:
    def __init__(self, variable: str) -> None:
        """`variable` names the environment variable that holds the URL, which may hold a password."""
        self._variable = variable
        given = read_secret(f"{variable}_FILE") or os.environ.get(variable)
        if not given:
            raise UserError(f"Avro and Protobuf need a Schema Registry. Set {variable} to its URL.")
        try:
            url = httpx.URL(given)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or "@" in url.path + url.fragment:
            raise UserError(f"{variable} must be a URL such as https://user:password@registry:8081.")
        try:
            tls = ssl.create_default_context(cafile=os.environ.get(f"{variable}_CA_FILE") or None)
        except OSError as error:
            raise UserError(f"{variable}_CA_FILE must be a readable PEM file: {error}") from None
        self._http = httpx.Client(base_url=url, timeout=_TIMEOUT_SECONDS, verify=tls)

    def fetch(self, schema_id: int | str) -> Schema:
        """By its number or its GUID."""
        kind = "ids" if isinstance(schema_id, int) else "guids"
        found = self._get(f"schemas/{kind}/{schema_id}", f"schema {schema_id}")
        references: dict[str, str] = {}
        self._add_references(found, references, set())
        return Schema(found.get("schemaType") or "AVRO", found["schema"], references)

    def _add_references(self, schema: dict[str, Any], references: dict[str, str], begun: set[str]) -> None:
        for reference in schema.get("references") or ():
            name = reference["name"]
            if name in begun:
                continue
            begun.add(name)
            if len(begun) > _MAX_REFERENCES:
                raise UnmappableError(f"Its schema refers to more than {_MAX_REFERENCES} others")
            subject = quote(reference["subject"], safe="")
            found = self._get(f"subjects/{subject}/versions/{int(reference['version'])}", f"schema {name}")
            self._add_references(found, references, begun)
            references[name] = found["schema"]

    def _get(self, path: str, what: str) -> dict[str, Any]:
        registry = f"The Schema Registry in {self._variable}"
        try:
            response = self._http.get(path)
        except httpx.HTTPError as error:
            raise RegistryUnavailableError(f"{registry} is out of reach ({type(error).__name__}).") from None
        try:
            answer = response.json()
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            answer = {}
        if response.status_code == httpx.codes.NOT_FOUND and answer.get("error_code") in _NOT_REGISTERED:
            raise UnmappableError(f"{registry} has no {what}")
        if not response.is_success or not isinstance(answer.get("schema"), str):
            raise RegistryUnavailableError(
                f"{registry} answered {response.status_code}, with no schema. Check its URL and sign-in."
            )
        return answer
