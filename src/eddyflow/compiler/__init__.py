"""The second tier: a plan is lowered to the core IR, which a back end turns into something that runs.

ir/ is the IR, lower/ traces a plan into it, passes/ improves it for any machine, and backends/ compile it.
`backend.py` is all that the runtime knows of them.
"""
