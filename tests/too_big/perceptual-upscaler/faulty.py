import torch
import torch.nn as nn
import torch.nn.functional as F


def make_features(spec):
    layers, cin = [], 3
    for v in spec:
        if v == "M":
            layers.append(nn.AvgPool2d(2))
            continue
        conv = nn.Conv2d(cin, v, 3, padding=1)
        nn.init.kaiming_normal_(conv.weight)
        layers += [conv, nn.ReLU(inplace=True)]
        cin = v
    return nn.Sequential(*layers)


class PerceptualLoss(nn.Module):
    def __init__(self):
        super().__init__()
        self.vgg = make_features([24, 24, 24, "M", 48, 48, "M", 96, 96, "M", 192, 192, 192])  # stands in for pretrained weights
        self.vgg.eval()

    def forward(self, output, target):
        return F.mse_loss(self.vgg(output), self.vgg(target))


class SRModel:
    def __init__(self, lambda_feat=0.5):
        self.netG = nn.Sequential(nn.Conv2d(3, 16, 5, padding=2), nn.PReLU(), nn.Conv2d(16, 12, 3, padding=1), nn.PixelShuffle(2))
        self.cri_pix, self.cri_feat = nn.L1Loss(), PerceptualLoss()
        self.lambda_feat = lambda_feat
        self.optimizer_G = torch.optim.SGD(self.netG.parameters(), lr=0.01, momentum=0.5)

    def feed_data(self, data):
        self.lq, self.gt = data["lq"], data["gt"]

    def optimize_parameters(self):
        self.optimizer_G.zero_grad()
        self.output = self.netG(self.lq)
        terms = {
            "l_pix": self.cri_pix(self.output, self.gt),
            "l_feat": self.lambda_feat * self.cri_feat(self.output, self.gt),
        }
        sum(terms.values()).backward()
        self.optimizer_G.step()
        self.log_dict = {name: value.item() for name, value in terms.items()}

    def current_psnr(self):
        return -10 * torch.log10(F.mse_loss(self.output.detach().clamp(0, 1), self.gt)).item()


def crops(steps, batch):
    for _ in range(steps):
        gt = F.interpolate(torch.rand(batch, 3, 8, 8), size=40, mode="bicubic").clamp(0, 1)
        yield {"lq": F.avg_pool2d(gt, 2), "gt": gt}


if __name__ == "__main__":
    torch.manual_seed(10)
    model = SRModel()
    for current_iter, data in enumerate(crops(3, 12), 1):
        model.feed_data(data)
        model.optimize_parameters()
        message = " ".join(f"{k}: {v:.5f}" for k, v in model.log_dict.items())
        print(f"<iter: {current_iter}> {message} psnr: {model.current_psnr():.5f}")
