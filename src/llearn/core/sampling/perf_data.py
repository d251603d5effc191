"""Turn a perf.data file into a `Recording`.

Records are not in order of time, so a first pass gathers the mappings, and a second the samples.
"""

import shlex
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from llearn.core.errors import UserError
from llearn.core.sampling.address_spaces import CHANGES, AddressSpaces, MappedFile
from llearn.core.sampling.builds import find_build, is_same_inode, why_missing
from llearn.core.sampling.events import Event, Events, choose_events
from llearn.core.sampling.frames import NO_FRAME, FrameTable
from llearn.core.sampling.images import Image
from llearn.core.sampling.perf_file import RECORD_AGAIN, DamageError, Feature, PerfFile, RecordType
from llearn.core.sampling.recording import FEWEST_SAMPLES, KERNEL, Frame, Recording
from llearn.core.sampling.samples import decode_samples
from llearn.core.sampling.tally import Tally, count_busy
from llearn.core.sampling.unwinding import unwind

_SMALLEST_NOTED_SHARE = 0.005


def read_perf_data(path: Path) -> Recording:
    """Read what `perf record` wrote, and find the files that it sampled."""
    recording = read_samples(path)
    if not recording.samples:
        raise UserError(
            f"{path} has no samples.",
            "Record a run that computes for a second or more, with `perf record`. "
            "In a virtual machine, add `-e cpu-clock`.",
        )
    if recording.samples < FEWEST_SAMPLES:
        span = f" over {recording.seconds:.2f} s" if recording.seconds else ""
        raise UserError(
            f"{path} has too few samples to tell where the time goes: "
            f"{recording.samples}{span}, and {FEWEST_SAMPLES} are needed.",
            "Record a run that computes for longer, or sample more often with `perf record -F`.",
        )
    return recording


def read_samples(path: Path, clock_start_ns: int | None = None) -> Recording:
    """Read a recording, however short. `clock_start_ns` is the date at which its times are 0."""
    try:
        return _Reader(PerfFile(path), clock_start_ns).read()
    except (DamageError, struct.error, IndexError, OverflowError) as error:
        detail = str(error) if isinstance(error, DamageError) else "a part of it is not whole"
        raise UserError(f"{path} is cut short or damaged: {detail}.", RECORD_AGAIN) from None


class _Reader:
    """Makes the first pass when it is created, and the second in `read`."""

    def __init__(self, file: PerfFile, clock_start_ns: int | None) -> None:
        self._file, self._clock_start_ns = file, clock_start_ns
        self._events, self._build_ids = Events(file), file.build_ids()
        self._counts: Counter[Event] = Counter()
        self._lost, changes = 0, []
        for first, batch in file.batches():
            self._counts.update(self._events.count_samples(batch))
            for number, kind, record in batch.records(*CHANGES, RecordType.LOST):
                if kind == RecordType.LOST:
                    self._lost += struct.unpack_from("<Q", record, 16)[0]
                else:
                    time = self._events.time_of(record)
                    changes.append((first + number if time is None else time, kind, record))
        self._spaces = AddressSpaces(changes)
        self._latest = {mapped.path: mapped for mapped in self._spaces.files}
        self._table = FrameTable(self._spaces, self._find_build)

    def read(self) -> Recording:
        chosen = choose_events(self._counts)
        tally = self._count_stacks(chosen)
        stacks = self._shares(tally)
        notes = [*self._event_notes(chosen), *self._sample_notes(tally)]
        if tally.samples >= FEWEST_SAMPLES:
            notes += self._check_missing_files(stacks)
        return Recording(
            stacks=stacks,
            images=self._table.images,
            samples=tally.samples,
            event=chosen[0].plain_name if chosen else "",
            method="perf record",
            command=_recorded_command(self._file.strings(Feature.CMDLINE)),
            threads=count_busy(tally.threads),
            processes=count_busy(tally.processes),
            seconds=tally.seconds,
            user_seconds=None,
            kernel_seconds=None,
            has_kernel=any(event.has_kernel for event in chosen),
            notes=tuple(notes),
            registers={self._table.frames[n]: rows for n, rows in tally.registers().items()},
        )

    def _count_stacks(self, chosen: list[Event]) -> Tally:
        tally = Tally()
        is_x86 = self._file.strings(Feature.ARCH) in ([], ["x86_64"])
        for first, batch in self._file.batches():
            for event in chosen:
                if len(numbers := self._events.samples_of(event, batch)):
                    samples = decode_samples(batch, numbers, event, is_x86=is_x86)
                    times = first + numbers if samples.time is None else samples.time
                    spaces = self._spaces.spaces_at(samples.pid, times)
                    tally.add(samples, unwind(samples, spaces, self._table))
        return tally

    def _shares(self, tally: Tally) -> dict[tuple[Frame, ...], float]:
        frames, total = self._table.frames, sum(tally.weights.values())
        shares: dict[tuple[Frame, ...], float] = defaultdict(float)
        for numbers, weight in tally.weights.items():
            shares[tuple([frames[n] for n in numbers if n != NO_FRAME])] += weight / total
        return dict(shares)

    def _find_build(self, mapped: MappedFile) -> Image | None:
        ran_by_ns = self._file.written_ns
        if self._clock_start_ns is not None:
            ran_by_ns = self._clock_start_ns + self._spaces.first_mapped[mapped]
        # perf reads its build ids at the end, so they are those of the last file at each path.
        if not mapped.build_id and is_same_inode(mapped, self._latest[mapped.path]):
            mapped = mapped._replace(build_id=self._build_ids.get(mapped.path, b""))
        return find_build(mapped, ran_by_ns)

    def _event_notes(self, chosen: list[Event]) -> Iterator[str]:
        if not chosen:
            return
        name = chosen[0].plain_name
        if others := sorted({event.plain_name for event in +self._counts} - {name}):
            yield f"The shares are of {name}. The samples of {', '.join(others)} are left out."
        if not chosen[0].is_time:
            yield f"The recording has no samples of cycles or of a clock, and {name} is not time."

    def _sample_notes(self, tally: Tally) -> Iterator[str]:
        if self._lost:
            yield f"{self._lost:,} samples were lost: they came faster than they could be saved."
        if tally.idle_samples:
            yield f"{tally.idle_samples:,} samples of idle CPUs are left out."

    def _check_missing_files(self, stacks: dict[tuple[Frame, ...], float]) -> list[str]:
        """Say which files were not found, and stop if most of the time in user code is in them."""
        if not (missing := self._table.missing):
            return []
        shares: dict[str, float] = defaultdict(float)
        for stack, share in stacks.items():
            shares[stack[0].image] += share
        names = sorted(missing, key=lambda name: -shares[name])
        notes = [
            f"{missing[name].path} {why_missing(missing[name])}, "
            f"so the {shares[name]:.0%} of the samples that are in it cannot be named."
            for name in names
            if shares[name] >= _SMALLEST_NOTED_SHARE
        ]
        if notes and sum(shares[name] for name in names) > (1 - shares[KERNEL]) / 2:
            remedy = "Put back the build that ran, or record again with the one that is there now."
            if self._clock_start_ns is not None:
                remedy = "Build the program first, and give a command that only runs it."
            raise UserError(notes[0], remedy)
        return notes


def _recorded_command(words: list[str]) -> str:
    """What perf ran if `--` marks where that starts, and else perf's whole command."""
    if "--" in words[:-1]:
        return shlex.join(words[words.index("--") + 1 :])
    return shlex.join([Path(words[0]).name, *words[1:]]) if words else ""
