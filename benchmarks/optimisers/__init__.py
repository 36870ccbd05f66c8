"""promptopt beside DSPy's optimisers and three baselines, on one model server.

    python -m venv PEERS && PEERS/bin/pip install "dspy[optuna]==3.5.1" scikit-learn
    pip install matplotlib
    python -m benchmarks.optimisers run RESULTS --corpus FOLDER --instruction "Quote each ..." \\
        --url http://127.0.0.1:8000/v1 --model SmolLM2-360M-Instruct --dspy-python PEERS/bin/python
    python -m benchmarks.optimisers report RESULTS

Every method gets the same rows, starting prompt, model and scorer, and the model is also the
proposer. One proxy a run counts the calls and tokens. It starts with an empty cache, and counts
the search apart from the test passes, which come after the search and never steer it.

DSPy's optimisers run at `auto="light"`, and GEPA also gets each row's mistakes in words. promptopt
asks once more for a failed row, which is counted, and may fit a threshold; DSPy does neither. An
interval is the mean of the seeds' bootstrap intervals, on one test set. The results kept here took
two CPU hours, with `--start bare --max-calls 1580 --early 2`, which gives promptopt GEPA's budget:

    spans  --corpus psytar-spans-small
           --instruction "Quote each adverse drug reaction (ADR) that the patient reports."
    rare   --corpus psytar-ade --positives 0.1 --sizes 300 150 300, on SmolLM2-135M
           --instruction "Does the patient report an adverse effect of a drug?"

The CPU build of vLLM 0.32 stops with "CPU Generator does not use offset" when a seeded request is
prefilled in several steps, so it needs a copy that skips that line on a CPU.

A finished run leaves one small file in RESULTS, with no corpus text, and is not run again.
RESULTS/work, which Git ignores, holds logs, final prompts and a journal of the server's answers. A
request that is in the journal is counted but not sent, so a stopped run loses little time, and a
greedy request that several runs make is computed once. To repeat a run, delete its file; to ask the
model afresh, delete the journal too.
"""
