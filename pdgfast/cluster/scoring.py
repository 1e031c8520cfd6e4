"""Files of records, scored by workers that read and write their own parts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pdgfast.cluster.tasks import result, sharing
from pdgfast.io.files import FilePath, file_name
from pdgfast.pdg import PDG
from pdgfast.resources import thread_count
from pdgfast.stream import Options, Summary
from pdgfast.stream.files import need_folder, refuse_replacing
from pdgfast.stream.folder import Folder, write_part
from pdgfast.stream.job import ScoringJob, progress_bar
from pdgfast.stream.source import input_files


def score(
    client: Any,
    model: PDG,
    records: FilePath | Iterable[FilePath],
    output: FilePath,
    options: Options | None = None,
    *,
    part_rows: int | None = None,
    n_threads: int = 1,
    progress: bool = False,
) -> Summary:
    """Write the folder that `pdgfast.stream.score_files` would, on the workers of `client`.

    They must see the files under the same paths. `n_threads` is for each task, and a worker runs
    as many tasks at once as it has threads.
    """
    output, n_threads = file_name(output), thread_count(n_threads)
    files = input_files(records, output)
    paths = [file.path for file in files]
    need_folder(output, "a cluster")
    refuse_replacing(output, paths)
    job, summary = ScoringJob(model, options or Options(), files, None), Summary()
    folder = Folder(job, files, output, part_rows)
    size = sum(part.size for part in folder.parts)
    with sharing(client, job) as tasks, progress_bar(size, progress) as advance:
        numbers = list(folder.uncounted(range(len(paths) - 1)))
        for i, future in tasks.run(
            ScoringJob.count_rows, [(folder.inputs[n].file,) for n in numbers]
        ):
            with folder.blaming(numbers[i]):
                folder.set_rows(numbers[i], result(future, paths[numbers[i]]))
        parts = list(folder.placed(folder.parts, job.count_rows))
        for i, future in tasks.run(write_part, [(part, n_threads) for part in parts]):
            with folder.blaming(parts[i].number):
                done = result(future, paths[parts[i].number])
            folder.done(parts[i], done)
            summary.add(done)
            advance(parts[i].size, done.rows)
    folder.tidy()
    return summary
