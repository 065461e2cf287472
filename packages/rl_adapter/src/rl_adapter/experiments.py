from transferbench import Experiment, Preset

EXPERIMENTS = [
    Experiment(
        name="ode-1d",
        summary="x",
        task="ode",
        methods=("unaware", "concat", "adapter"),
        presets={
            "quick": Preset(steps=40000, seeds=3, settings={"envs": 4}),
            "paper": Preset(steps=300000, seeds=16),
        },
    )
]
