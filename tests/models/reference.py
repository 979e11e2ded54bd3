"""The paper's equations read naively, with loops over windows, heads, bins and taps.

It shares no code with the package, and takes one ``(H, W, C)`` image at a time. ``w`` is the state dict, ``name``
is a layer's prefix in it, and ``o`` has the backbone's options.
"""

import math

import torch


def linear(x, w, name):
    return x @ w[f'{name}.weight'].T + w.get(f'{name}.bias', 0)


def norm(x, w, name):
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt() * w[f'{name}.weight'] + w[f'{name}.bias']


def gelu(x):
    return x * (1 + torch.erf(x / math.sqrt(2))) / 2


def embed(x, top, left, height, width):
    canvas = x.new_zeros(height, width, x.shape[2])
    canvas[top : top + x.shape[0], left : left + x.shape[1]] = x
    return canvas


def conv(x, w, name, stride=1, pad=1):
    kernel = w[f'{name}.weight']
    size = kernel.shape[-1]
    rows = math.ceil(x.shape[0] / stride)
    columns = math.ceil(x.shape[1] / stride)
    canvas = embed(x, pad, pad, rows * stride + size, columns * stride + size)
    out = w.get(f'{name}.bias', 0)
    for i in range(size):
        for j in range(size):
            taps = canvas[i::stride, j::stride][:rows, :columns]
            out = out + (taps * kernel[:, 0, i, j] if 'dwconv' in name else taps @ kernel[:, :, i, j].T)
    return out


def downsample(x, w, name):
    """Eq. 4."""
    y = gelu(conv(x, w, f'{name}.dwconv'))
    y = y * torch.sigmoid(linear(gelu(linear(y.mean((0, 1)), w, f'{name}.se.fc1')), w, f'{name}.se.fc2'))
    return norm(conv(x + conv(y, w, f'{name}.pwconv', pad=0), w, f'{name}.reduction', stride=2), w, f'{name}.norm')


def patches(x, w, name, size):
    return norm(conv(x, w, f'{name}.proj', stride=size, pad=0), w, f'{name}.norm')


def attention(window, w, name, head_dim):
    """Eq. 2, on one square window."""
    size, _, dim = window.shape
    q, k, v = linear(window.reshape(-1, dim), w, f'{name}.qkv').split(dim, 1)
    cells = [(y, x) for y in range(size) for x in range(size)]
    table_rows = []
    for qy, qx in cells:
        table_rows.append([(qy - ky + size - 1) * (2 * size - 1) + qx - kx + size - 1 for ky, kx in cells])
    offsets = torch.tensor(table_rows)
    heads = []
    for head in range(dim // head_dim):
        part = slice(head * head_dim, (head + 1) * head_dim)
        logits = q[:, part] @ k[:, part].T / math.sqrt(head_dim)
        if f'{name}.relative_position_bias_table' in w:
            logits = logits + w[f'{name}.relative_position_bias_table'][:, head][offsets]
        heads.append(logits.exp() / logits.exp().sum(1, keepdim=True) @ v[:, part])
    return linear(torch.cat(heads, 1), w, f'{name}.proj').reshape(size, size, dim)


def local_branch(x, w, name, size, head_dim):
    out = torch.zeros_like(x)
    for top in range(0, x.shape[0], size):
        for left in range(0, x.shape[1], size):
            part = x[top : top + size, left : left + size]
            result = attention(embed(part, 0, 0, size, size), w, name, head_dim)
            out[top : top + size, left : left + size] = result[: part.shape[0], : part.shape[1]]
    return out


def pool(x, size, pooling):
    def span(index, length):
        return slice(math.floor(index * length / size), math.ceil((index + 1) * length / size))

    cells = []
    for i in range(size):
        for j in range(size):
            cell = x[span(i, x.shape[0]), span(j, x.shape[1])].flatten(0, 1)
            pooled = {'max': cell.max(0).values, 'avg': cell.mean(0)}
            cells.append(sum(pooled[kind] for kind in pooling.split('+')))
    return torch.stack(cells).reshape(size, size, -1)


def bilinear(x, height, width):
    def stretch(lines, length):
        out = []
        for index in range(length):
            source = max((index + 0.5) * len(lines) / length - 0.5, 0)
            low = int(source)
            out.append(lines[low] * (1 - source + low) + lines[min(low + 1, len(lines) - 1)] * (source - low))
        return torch.stack(out)

    return stretch(stretch(x, height).transpose(0, 1), width).transpose(0, 1)


def global_branch(x, w, name, head_dim, o):
    if o['global_branch'] == 'attention':
        window = pool(x, o['global_window_size'], o['pooling'])
        return bilinear(attention(window, w, name, head_dim), *x.shape[:2])
    levels = [gelu(linear(pool(x, size, 'avg'), w, f'{name}.levels.{i}')) for i, size in enumerate((1, 2, 3, 6))]
    return linear(torch.cat([x] + [bilinear(level, *x.shape[:2]) for level in levels], 2), w, f'{name}.proj')


def block(x, w, name, stage, head_dim, o):
    """Eq. 1 and Eq. 3."""
    y = norm(x, w, f'{name}.norm1')
    half = x.shape[2] // 2
    if stage == 3 or o['global_branch'] == 'none':
        y = local_branch(y, w, f'{name}.attn.local_branch', o['window_size'], head_dim)
    else:
        near, far = (y[..., :half], y[..., half:]) if o['channel_split'] else (y, y)
        near = local_branch(near, w, f'{name}.attn.local_branch', o['window_size'], head_dim)
        y = torch.cat([near, global_branch(far, w, f'{name}.attn.global_branch', head_dim, o)], 2)
        y = y if o['channel_split'] else linear(y, w, f'{name}.attn.fuse')
    x = x + y
    y = linear(norm(x, w, f'{name}.norm2'), w, f'{name}.ffn.fc1')
    if o['ffn'] == 'ccf':
        y = norm(conv(gelu(norm(y, w, f'{name}.ffn.norm1')), w, f'{name}.ffn.dwconv'), w, f'{name}.ffn.norm2')
    return x + linear(gelu(y), w, f'{name}.ffn.fc2')


PAPER = dict(
    window_size=7,
    global_window_size=14,
    global_branch='attention',
    pooling='max+avg',
    channel_split=True,
    ffn='ccf',
    downsample='conv',
)


def backbone(image, w, depths, head_dim, **options):
    o = {**PAPER, **options}
    convolutional = o['downsample'] == 'conv'
    if convolutional:
        x = downsample(conv(image, w, 'stem.conv', 2), w, 'stem.downsample')
    else:
        x = patches(image, w, 'stem', 4)
    outs = []
    for stage, depth in enumerate(depths):
        if stage:
            name = f'stages.{stage}.downsample'
            x = downsample(x, w, name) if convolutional else patches(x, w, name, 2)
        for index in range(depth):
            x = block(x, w, f'stages.{stage}.blocks.{index}', stage, head_dim, o)
        outs.append(norm(x, w, f'norm{stage}'))
    return outs
