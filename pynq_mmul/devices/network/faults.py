"""Puts the network block's status registers into words that name a rank or a cable."""

from collections.abc import Iterable, Mapping

from ...errors import DeviceError
from ...hardware.jobs.network import NET_COLLECTIVE, Collective, Element, NetError, Reduction
from ...hardware.layout import Job
from .calls import REDUCING, ROOTED

Fields = dict[str, int]  # of a register, by name

SIGNATURE_WORDS = 2  # the first of a job, which must equal the neighbours'


class RingError(DeviceError):
    """The ring has failed, on this board or another. It stays so until every rank joins a new session."""

    def __init__(self, message: str, rank: int | None = None) -> None:
        super().__init__(message)
        self.rank = rank  # where the fault was found


def unpack(value: int, widths: Mapping[str, int]) -> Fields:
    """A word's fields, which `widths` lists from the lowest bits up."""
    fields = {}
    for name, width in widths.items():
        value, fields[name] = divmod(value, 1 << width)
    return fields


def neighbour(rank: int, port: int, size: int) -> int:
    """The rank at the other end of the cable in `port`."""
    return (rank + (1 if port else -1)) % size


def name_ranks(ranks: Iterable[int]) -> str:
    return " and ".join(f"rank {rank}" for rank in sorted(ranks))


def describe_fault(state: Fields, size: int) -> str:
    rank, port = state["fault_rank"], state["fault_port"]
    other = neighbour(rank, port, size)
    cable = f"the link from port {port} of rank {rank} to port {1 - port} of rank {other}"
    texts: dict[int, str] = {
        NetError.SILENT: f"rank {rank} hears nothing from rank {other}: that rank has died or left, "
        f"or {cable} is cut",
        NetError.NOISY: f"{cable} damages so many frames that no data gets through",
        NetError.DISAGREE: f"ranks {min(rank, other)} and {max(rank, other)} disagree on the collective",
        NetError.ABANDONED: f"rank {rank} failed or was interrupted, and gave up",
    }
    return texts.get(state["fault"], f"rank {rank} reports fault {state['fault']}")


def describe_signature(low: int, high: int) -> str:
    """The call whose job starts with these two words."""
    call = unpack(low, NET_COLLECTIVE.words[0]) | unpack(high, NET_COLLECTIVE.words[1])
    if call["kind"] == Collective.STREAM:
        return f"an engine that sends it {call['length']:,} words and expects {high:,}"
    if call["kind"] > max(Collective) or call["element"] > max(Element) or call["reduction"] > max(Reduction):
        return "something else"
    kind = Collective(call["kind"])
    text = kind.name.lower()
    if kind is not Collective.BARRIER:
        text += f" of {call['length']:,} bytes"
    if kind in REDUCING:
        element, reduction = Element(call["element"]), Reduction(call["reduction"])
        text += f" of {element.name.lower()} with {reduction.name.lower()}"
    if kind in ROOTED:
        text += f" at root {call['root']}"
    if kind is Collective.SEND:
        text += f" from rank {call['root']} to rank {call['peer']}"
    pieces_left, context = divmod(call["tag"], 256)
    if context:
        text += f" on communicator {context}"
    if pieces_left:
        text += f", with {pieces_left} more pieces to come"
    return text


def signatures_of(job: Job) -> list[int]:
    """Of a collective: the words that go to the previous rank, and then the same again for the next."""
    return 2 * list(job.words[:SIGNATURE_WORDS])


def make_tag(context: int, pieces_left: int) -> int:
    """The part of a signature that the engine compares but does not use."""
    return (pieces_left % 128) << 8 | context % 256


def describe_cable(heard: Fields, rank: int, port: int, size: int) -> str | None:
    """What is wrong with the cable in `port`, given the last board that was heard on it."""
    expected = neighbour(rank, port, size)
    if not heard["heard"]:
        found = "nothing answers there"
    elif not heard["same_session"]:
        found = "the board there has not joined this ring"
    elif heard["last_rank"] != size - 1:
        found = f"the board there counts {heard['last_rank'] + 1} ranks, not {size}"
    elif (heard["rank"], heard["port"]) != (expected, 1 - port):
        found = f"it goes to port {heard['port']} of rank {heard['rank']}"
    else:
        return None
    wanted = f"port {1 - port} of rank {expected}"
    return f"the cable in port {port} of rank {rank} should go to {wanted}, but {found}"
