"""Connecting to one Redis, to a cluster, or through Sentinel."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

from redis import exceptions as errors
from redis.asyncio import Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import ConstantBackoff
from redis.maint_notifications import MaintNotificationsConfig

from wagonwatch.adapters.redis import sentinel
from wagonwatch.adapters.redis.packing import pack_quickly
from wagonwatch.adapters.settings import Settings
from wagonwatch.core.errors import UserError

# The two clients take the same commands, but redis-py types them apart.
Client = Any

_REFUSALS = (
    errors.AuthenticationError,
    errors.AuthenticationWrongNumberOfArgsError,
    errors.NoPermissionError,
)
# UNBLOCKED ends a wait for new entries when the primary becomes a replica.
_TRANSIENT = ("BUSY", "MASTERDOWN", "MISCONF", "NOREPLICAS", "OOM", "UNBLOCKED")


def is_outage(error: BaseException) -> bool:
    """Whether waiting may cure it. A refused sign-in or a faulty script it will not."""
    if isinstance(error, _REFUSALS):
        return False
    if type(error) is errors.ResponseError:
        return any(word in str(error) for word in _TRANSIENT)
    return isinstance(error, errors.RedisError | errors.RedisClusterException)


def script(client: Client, name: str) -> Any:
    return client.register_script(files(__package__).joinpath("lua", f"{name}.lua").read_bytes())


@asynccontextmanager
async def connect(settings: Settings) -> AsyncIterator[Client]:
    """Redis errors that leave the block become a `UserError`, which never holds the password."""
    url = settings.redis.get_secret_value()
    options = _options(settings)
    if (settings.redis_ca_file or settings.redis_cert_file) and not url.startswith("rediss"):
        raise UserError("A Redis certificate is set, so WAGONWATCH_REDIS must start with rediss:// for TLS.")
    opened = AsyncExitStack()
    try:
        address = _address(url)
        client: Client = _open(settings, options, opened)
    except ValueError:
        raise UserError(
            "WAGONWATCH_REDIS or --redis must be a URL such as redis://host:6379. "
            "A password with punctuation goes in WAGONWATCH_REDIS_PASSWORD."
        ) from None
    try:
        async with opened:
            about = await client.info()
            if "sentinel_masters" in about:
                raise UserError(f"{address} is a Sentinel. Set WAGONWATCH_REDIS to {sentinel.URL_FORM}.")
            if about.get("cluster_enabled"):
                await client.aclose()
                # By default it tries ten more times, and a silent node would look like a stalled worker.
                client = RedisCluster.from_url(url, retry=Retry(ConstantBackoff(0.1), 1), **options)
                opened.push_async_callback(client.aclose)
                await client.initialize()
            yield client
    except errors.NoPermissionError as error:
        raise UserError(
            f"Redis at {address} denied access: {error}. "
            f"Grant this user the commands in docs/deployment.md, on the keys {settings.prefix}:*."
        ) from None
    except _REFUSALS:
        raise UserError(
            f"Redis at {address} did not accept the sign-in. "
            "Check WAGONWATCH_REDIS_USERNAME and WAGONWATCH_REDIS_PASSWORD."
        ) from None
    except (errors.ConnectionError, errors.TimeoutError, errors.RedisClusterException) as error:
        raise UserError(
            f"Cannot reach Redis at {address}: {str(error).rstrip('.')}. {_remedy(url, str(error))}"
        ) from None
    except errors.RedisError as error:
        # The reply to an unknown command quotes its arguments, here the password.
        if str(error).startswith("unknown command") and any(word in str(error) for word in ("AUTH", "HELLO")):
            raise UserError(f"Redis at {address} has no command for a sign-in. Check its address.") from None
        if not is_outage(error):
            raise
        raise UserError(f"Redis at {address} refused a command: {error}") from None


def _options(settings: Settings) -> dict[str, Any]:
    options = {
        "socket_timeout": settings.redis_request_seconds,
        "socket_connect_timeout": settings.redis_connect_seconds,
        # Every partition may be asked at once, and redis-py fails past its limit where it could have waited.
        "max_connections": 5000,
        # These two would send CLIENT subcommands that an older Redis cannot grant in an ACL.
        "driver_info": None,
        "maint_notifications_config": MaintNotificationsConfig(enabled=False),
    }
    given = {
        "username": settings.redis_username,
        "password": settings.redis_password and settings.redis_password.get_secret_value(),
        "ssl_ca_certs": settings.redis_ca_file and str(settings.redis_ca_file),
        "ssl_certfile": settings.redis_cert_file and str(settings.redis_cert_file),
        "ssl_keyfile": settings.redis_key_file and str(settings.redis_key_file),
    }
    return options | {name: value for name, value in given.items() if value}


def _address(url: str) -> str:
    """With no password. Raises `ValueError` if the URL is garbled."""
    parts = urlsplit(url)
    if parts.scheme in sentinel.SCHEMES:
        return parts.netloc.rpartition("@")[2]
    return f"{parts.hostname}:{parts.port or 6379}" if parts.hostname else parts.path


def _open(settings: Settings, options: dict[str, Any], opened: AsyncExitStack) -> Redis:
    url = settings.redis.get_secret_value()
    if urlsplit(url).scheme in sentinel.SCHEMES:
        sentinels, client = sentinel.open_sentinel(settings, options)
        opened.push_async_callback(sentinels.aclose)
    else:
        # After a failover, the old primary keeps our connections until we drop them.
        client = Redis.from_url(url, retry_on_error=[errors.ReadOnlyError], **options)
    opened.push_async_callback(client.aclose)
    pack_quickly(client)
    return client


def _remedy(url: str, cause: str) -> str:
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        return "Check WAGONWATCH_REDIS_CA_FILE, and that the URL names the server as its certificate does."
    if urlsplit(url).scheme in sentinel.SCHEMES:
        return "Check the primary's name in the URL, and WAGONWATCH_REDIS_SENTINEL_PASSWORD."
    remedy = "Set WAGONWATCH_REDIS or --redis to your server, or start one with `wagonwatch services`."
    if url.startswith("rediss://"):
        return f"{remedy} It must speak TLS, and may ask for a certificate: WAGONWATCH_REDIS_CERT_FILE."
    return f"{remedy} For TLS, the URL starts with rediss://."


async def refuse_eviction(client: Client) -> None:
    if isinstance(client, RedisCluster):
        nodes = [await client.info("memory", target_nodes=node) for node in client.get_primaries()]
    else:
        nodes = [await client.info("memory")]
    for memory in nodes:
        # The state has no expiry, so the volatile policies leave it alone.
        policy = str(memory.get("maxmemory_policy"))
        if memory.get("maxmemory") and policy.startswith("allkeys"):
            raise UserError(
                f"Redis evicts keys when it is full (maxmemory-policy {policy}), which would lose wagons' "
                "state. Run `CONFIG SET maxmemory-policy noeviction`, and set the same in its configuration."
            )
