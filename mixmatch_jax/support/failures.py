"""Failures of the machine or of a bucket, as messages that name the cure."""

import contextlib
from collections.abc import Iterator

from mixmatch_jax.errors import UserError

LESS_MEMORY = (
    "Lower --batch_size, --image_size or --filters, keep the data on the host by --stream always, or add devices."
)
_BUCKET_CLIENTS = ("gcsfs.", "google.auth.", "google.api_core.")


@contextlib.contextmanager
def failures_explained() -> Iterator[None]:
    """Turns running out of memory, and a bucket's refusal, into `UserError`. It also serves as a decorator."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0][:200] or type(error).__name__
        # These go by their names, so that the command line need not import JAX or gcsfs to know them.
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in cause or "Out of memory" in cause:
            raise UserError(f"There is not enough memory ({cause}). {LESS_MEMORY}") from None
        if type(error).__module__.startswith(_BUCKET_CLIENTS):
            cure = "Check your credentials and the bucket's name, and run the same command again."
            raise UserError(f"The bucket refused a request ({cause}). {cure}") from None
        raise
