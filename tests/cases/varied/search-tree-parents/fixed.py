import torch

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 64))


class Node:
    __slots__ = ("parent", "state")

    def __init__(self, state, parent):
        self.state = state
        self.parent = parent


def play(moves):
    root = Node(torch.randn(48, 64), None)
    while moves:
        with torch.no_grad():
            root = Node(net(root.state), root)
        root.parent = None
        moves -= 1
    return root.state.sum()


print(play(140))
