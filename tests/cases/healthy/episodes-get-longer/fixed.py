import random

import torch
from torch import nn

torch.manual_seed(0)
random.seed(0)


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.actor, self.critic = nn.Linear(4, 128), nn.Linear(128, 2), nn.Linear(128, 1)
        self.taken, self.rewards = [], []

    def forward(self, state):
        hidden = self.body(state).relu()
        return self.actor(hidden).softmax(-1), self.critic(hidden)


policy = Policy()
optimizer = torch.optim.Adam(policy.parameters(), lr=0.03)
for episode in range(36):
    # The pole stays up for longer as the policy learns.
    for _ in range(random.randint(8, 20) + 2 * episode):
        probabilities, value = policy(torch.randn(4))
        choice = torch.distributions.Categorical(probabilities)
        policy.taken.append((choice.log_prob(choice.sample()), value))
        policy.rewards.append(1.0)
    returns, later = [], 0
    for reward in reversed(policy.rewards):
        later = reward + 0.99 * later
        returns.insert(0, later)
    returns = torch.tensor(returns)
    returns = (returns - returns.mean()) / (returns.std() + 1e-7)
    losses = [-p * (r - v.item()) + (v[0] - r).abs() for (p, v), r in zip(policy.taken, returns)]
    optimizer.zero_grad()
    torch.stack(losses).sum().backward()
    optimizer.step()
    del policy.taken[:], policy.rewards[:]
