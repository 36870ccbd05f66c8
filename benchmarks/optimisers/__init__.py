"""promptopt beside DSPy's optimisers and three baselines, on one model server.

    python -m venv PEERS && PEERS/bin/pip install "dspy[optuna]==3.5.1" scikit-learn
    pip install matplotlib
    python -m benchmarks.optimisers run RESULTS --corpus FOLDER --instruction "Quote each ..." \\
        --url http://127.0.0.1:8000/v1 --model SmolLM2-360M-Instruct --dspy-python PEERS/bin/python
    python -m benchmarks.optimisers report RESULTS

Every method gets the same rows, starting prompt, model and scorer, and the model is also the
proposer. One proxy a run counts the calls and tokens. It starts with an empty cache, and counts
the search apart from the test passes, which come after the search and never steer it.

A finished run leaves one small file in RESULTS, with no corpus text, and is not run again. One that
was stopped replays the answers that it had, so it loses little time and counts the same calls.
RESULTS/work holds those answers, logs and final prompts, and Git ignores it. To repeat a run,
delete its file; to ask the model afresh, delete its folder under work too.
"""
