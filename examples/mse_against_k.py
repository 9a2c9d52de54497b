"""MSE against the number of non-zeros, for three kinds of amplitude. Each has its own bound."""

import csbench as cs

experiment = cs.Experiment(
    n=400,
    m=200,
    snr_db=30,
    trials=10,
    prior={
        "name": "sparse",
        "k": {"start": 10, "stop": 70, "step": 20},
        "amplitudes": ["gaussian", "laplace", "uniform"],
    },
    algorithms=["gamp", "lasso"],
)
results = cs.run(experiment, out="runs/mse-against-k")

print(cs.leaderboard(results, by="amplitudes")[["amplitudes", "algorithm", "gap_db"]])
cs.Report(results).figures["mse-k"].save("mse-against-k.pdf")
