"""promptopt beside DSPy's optimisers and three baselines, on one model server.

    python -m venv PEERS && PEERS/bin/pip install "dspy[optuna]==3.5.1" scikit-learn
    pip install matplotlib
    python -m benchmarks.optimisers run RESULTS --corpus FOLDER --instruction "Quote each ..." \\
        --url http://127.0.0.1:8000/v1 --model SmolLM2-360M-Instruct --dspy-python PEERS/bin/python
    python -m benchmarks.optimisers report RESULTS

Every method gets the same rows, starting prompt, model and scorer, and the model is also the
proposer. One proxy a run counts the calls and tokens. It starts with an empty cache, and counts
the search apart from the test passes, which come after the search and never steer it.

A finished run leaves one small file in RESULTS, with no corpus text, and is not run again.
RESULTS/work, which Git ignores, holds logs, final prompts and a journal of the server's answers. A
request that is in the journal is counted but not sent, so a stopped run loses little time, and a
greedy request that several runs make is computed once. To repeat a run, delete its file; to ask the
model afresh, delete the journal too.
"""
