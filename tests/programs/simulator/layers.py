"""What training uses of cuBLAS, cuDNN and the other libraries, on two simulated GPUs."""

import warnings

import torch
from checks import MIB, beyond_result, emptied, run
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel


def on_gpu(*shape, dtype=torch.float32):
    return torch.empty(shape, device="cuda", dtype=dtype, requires_grad=True)


def adamw_keeps_two_states_under_autocast():
    for option in ("fused", "foreach"):
        model = nn.Linear(1024, 512, bias=False).cuda()
        optimizer = torch.optim.AdamW(model.parameters(), **{option: True})
        scaler = torch.amp.GradScaler()
        with torch.autocast("cuda"):
            loss = model(on_gpu(8, 1024)).sum()
        scaler.scale(loss).backward()
        before = torch.cuda.memory_allocated()
        scaler.step(optimizer)
        assert 4 * MIB <= torch.cuda.memory_allocated() - before < 4 * MIB + 4096


def only_math_attention_makes_the_matrix():
    q = on_gpu(1, 8, 2048, 64, dtype=torch.bfloat16)
    matrix = 8 * 2048 * 2048 * 2

    def attend():
        functional.scaled_dot_product_attention(q, q, q, is_causal=True).sum().backward()

    for name in ("FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION", "MATH"):
        with sdpa_kernel(getattr(SDPBackend, name)):
            assert (beyond_result(attend) > matrix) == (name == "MATH"), name


def a_convolution_has_cudnns_workspace():
    layer, images = nn.Conv2d(64, 64, 3, padding=1).cuda(), on_gpu(256, 64, 56, 56)
    # cuDNN turns the input and the output to channels-last in it.
    assert images.nbytes <= beyond_result(lambda: layer(images)) <= 3 * images.nbytes


def convolutional_layers_train():
    for layout in (torch.contiguous_format, torch.channels_last):
        model = nn.Sequential(nn.Conv2d(8, 16, 3), nn.BatchNorm2d(16), nn.ConvTranspose2d(16, 8, 3))
        images = on_gpu(4, 8, 32, 32)
        model.to("cuda", memory_format=layout)(images).sum().backward()
        assert images.grad.shape == images.shape
    grid = functional.affine_grid(on_gpu(4, 2, 3), [4, 8, 16, 16], align_corners=True)
    functional.grid_sample(images, grid, align_corners=True).sum().backward()
    targets = torch.ones(8, dtype=torch.int32)
    functional.ctc_loss(on_gpu(20, 2, 5), targets, [20, 20], [4, 4]).backward()


def recurrent_weights_tile_one_buffer():
    for layer in (
        nn.LSTM(10, 20, 2, bidirectional=True, proj_size=5, dropout=0.1),
        nn.GRU(10, 20, 3),
        nn.RNN(10, 20).half(),
    ):
        weights = sorted(layer.cuda().parameters(), key=torch.Tensor.data_ptr)
        ends = [weight.data_ptr() + weight.nbytes for weight in weights]
        assert [weight.data_ptr() for weight in weights[1:]] == ends[:-1]
        assert weights[0].untyped_storage().nbytes() == sum(weight.nbytes for weight in weights)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            layer(on_gpu(7, 3, 10, dtype=weights[0].dtype))[0].sum().backward()


def linear_algebra_asks_for_sane_sizes():
    before = emptied()
    names = "qr svd svdvals eigh eigvalsh cholesky inv det slogdet lu lu_factor pinv ldl_factor"
    for dtype in (torch.float32, torch.complex128):
        for shape in ((16, 16), (3, 16, 16), (600, 600), (300, 8, 8)):
            matrix = on_gpu(*shape, dtype=dtype).detach()
            for name in names.split():
                getattr(torch.linalg, name)(matrix)
            torch.linalg.lstsq(matrix, matrix)
            torch.linalg.solve_triangular(matrix, matrix, upper=True)
            torch.cholesky_solve(matrix, matrix)
            assert torch.linalg.solve(matrix, matrix).shape == shape
    assert torch.cuda.max_memory_allocated() - before < 200 * MIB


def transforms_and_sparse_products_run():
    assert torch.fft.rfft(on_gpu(4, 1000)).shape == (4, 501)
    sparse = torch.eye(8).to_sparse_csr().cuda()
    assert (sparse @ on_gpu(8, 4)).shape == (8, 4)


def kernels_compiled_at_run_time_load():
    assert torch.special.i0e(on_gpu(4)).shape == (4,)


def data_parallel_uses_both_gpus():
    torch.cuda.reset_peak_memory_stats(1)
    nn.DataParallel(nn.Linear(1024, 1024).cuda())(on_gpu(8, 1024)).sum().backward()
    assert torch.cuda.max_memory_allocated(1) > 4 * MIB


def the_profiler_sees_allocations():
    with torch.profiler.profile(profile_memory=True) as profile:
        kept = on_gpu(MIB // 4)
    assert max(event.device_memory_usage for event in profile.events()) == kept.nbytes


run(
    adamw_keeps_two_states_under_autocast,
    only_math_attention_makes_the_matrix,
    a_convolution_has_cudnns_workspace,
    convolutional_layers_train,
    recurrent_weights_tile_one_buffer,
    linear_algebra_asks_for_sane_sizes,
    transforms_and_sparse_products_run,
    kernels_compiled_at_run_time_load,
    data_parallel_uses_both_gpus,
    the_profiler_sees_allocations,
)
