"""Peak memory of `label` on a file of distinct rows, and on a tenth of it.

    python -m benchmarks.label_memory

Each row is one call to a simulated server with no latency, with a 32-example prompt. Other
options, such as --batch, go to `label`.
"""

import argparse

from benchmarks import label_setup as setup

MOST_MEGABYTES, MOST_GROWTH = 500, 1.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--model", default="fake:m")
    parser.add_argument("--examples", type=int, default=32)
    options, others = parser.parse_known_args()
    peaks = []
    for rows in (options.rows // 10, options.rows):
        with setup.scratch() as folder, setup.server_process(latency=0):
            setup.freeze(frozen := folder / "t.json", options.examples)
            source = setup.write_posts(folder / "in.csv", rows)
            run = setup.label(frozen, source, output := folder / "out.csv", options.model, *others)
            with output.open() as file:
                assert run.result["rows"] == sum(1 for _ in file) - 1 == rows
            disk = sum(path.stat().st_size for path in folder.glob(".promptopt/*")) / 1e6
        peaks.append(run.megabytes)
        print(
            f"{rows:9,} rows: {run.megabytes:.0f} MB at the peak, {run.seconds:.0f} s, "
            f"{disk:.0f} MB of work files",
            flush=True,
        )
    print(f"Growth: {peaks[1] / peaks[0]:.2f} times")
    setup.verdict(peaks[1] < MOST_MEGABYTES and peaks[1] <= MOST_GROWTH * peaks[0])


if __name__ == "__main__":
    main()
