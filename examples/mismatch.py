"""What a wrong prior or noise level costs on block-sparse signals, against the true bound."""

import csbench as cs

experiment = cs.Experiment(
    n=600,
    rate=0.5,
    snr_db=20,
    trials=100,
    prior=cs.BlockBernoulliGaussian(sparsity=0.15, block_length=6),
    algorithms=[
        "gamp",
        {"name": "gamp", "assume": {"sparsity": [0.02, 0.5]}},
        {"name": "gamp", "assume": {"noise_scale": [0.1, 10]}},
        {"name": "gamp", "label": "no blocks", "assume": {"block_length": 1}},
    ],
)
results = cs.run(experiment, out="runs/mismatch")

board = cs.leaderboard(results)
print(board[["rank", "algorithm", "assume", "gap_db", "gap_low_db", "gap_high_db"]])
