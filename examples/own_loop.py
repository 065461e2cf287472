"""Let a finished run's agent act in your own Gymnasium loop.

transferbench run --suite rl --methods adapter --seeds 1 --out runs/mine
python examples/own_loop.py runs/mine/rl/*/adapter-*/seed-0
"""

import sys

import gymnasium

import transferbench

agent = transferbench.load_agent(sys.argv[1])
env = gymnasium.make("rl_adapter:rl_adapter/ODE-v0")

for context in (1.0, 3.0):
    observation, _ = env.reset(seed=0, options={"context": context})
    agent.reset()
    total, reward, ended = 0.0, 0.0, False
    while not ended:
        action = agent.act(observation, reward)
        observation, step_reward, terminated, truncated, _ = env.step(action)
        reward, ended = float(step_reward), terminated or truncated
        total += reward
    print(f"context {context}: return {total:.1f}")
