"""RandAugment in TensorFlow's own ops, with big_vision's constants and its two slips.

big_vision's needs TensorFlow Addons, which no current TensorFlow supports.
"""

import math

import tensorflow as tf

GREY = 128


def amounts(magnitude):
    """The size of each change."""
    strength = magnitude / 10
    return {
        **dict.fromkeys(["AutoContrast", "Equalize", "Invert"], 0),
        **dict.fromkeys(["Color", "Contrast", "Brightness", "Sharpness"], 0.1 + 1.8 * strength),
        **dict.fromkeys(["ShearX", "ShearY"], 0.3 * strength),
        **dict.fromkeys(["TranslateX", "TranslateY"], 100 * strength),
        "Rotate": 30 * strength,
        "Posterize": int(4 * strength),
        "Solarize": int(256 * strength),
        "SolarizeAdd": int(110 * strength),
        "Cutout": int(40 * strength),
    }


def floats(image):
    return tf.cast(image, tf.float32)


def away_from(base, image, factor):
    return tf.saturate_cast(floats(base) + factor * (floats(image) - floats(base)), tf.uint8)


def warp(image, *to_source):
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=image[None],
        transforms=[[*to_source, 0.0, 0.0]],
        output_shape=image.shape[:2],
        fill_value=float(GREY),
        interpolation="NEAREST",
    )[0]


def rotate(image, degrees):
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    y, x = ((side - 1) / 2 for side in image.shape[:2])
    return warp(image, cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y)


def autocontrast(image, _):
    low, high = (floats(reduce(image, [0, 1])) for reduce in (tf.reduce_min, tf.reduce_max))
    stretched = (floats(image) - low) * (255 / tf.maximum(high - low, 1))
    return tf.where(high > low, tf.saturate_cast(stretched, tf.uint8), image)


def equalize(image, _):
    def flattened(plane):
        counts = tf.math.bincount(plane, minlength=256)
        step = (tf.size(plane) - counts[tf.reduce_max(plane)]) // 255
        table = (tf.cumsum(counts, exclusive=True) + step // 2) // tf.maximum(step, 1)
        return tf.gather(tf.where(step > 0, tf.minimum(table, 255), tf.range(256)), plane)

    planes = tf.unstack(tf.cast(image, tf.int32), 3, axis=2)
    return tf.cast(tf.stack([flattened(plane) for plane in planes], 2), tf.uint8)


def sharpen(image, factor):
    weights = tf.constant([[1.0, 1, 1], [1, 5, 1], [1, 1, 1]])[..., None, None] / 13
    smooth = tf.nn.depthwise_conv2d(floats(image)[None], weights * tf.ones([3, 1]), [1] * 4, "SAME")
    is_inner = tf.pad(tf.ones_like(image[1:-1, 1:-1], tf.bool), [[1, 1], [1, 1], [0, 0]])
    return away_from(tf.where(is_inner, tf.cast(smooth[0], tf.uint8), image), image, factor)


def cutout(image, half):
    def near_a_random_one(side):
        offsets = tf.range(side) - tf.random.uniform([], 0, side, tf.int32)
        return (offsets >= -half) & (offsets < half)

    rows, columns = map(near_a_random_one, image.shape[:2])
    return tf.where(rows[:, None, None] & columns[:, None], tf.cast(GREY, tf.uint8), image)


def contrast(image, factor):
    """big_vision takes the mean of the histogram's counts for the mean level."""
    return away_from(min(image.shape[0] * image.shape[1] // 256, 255), image, factor)


CHANGES = {
    "AutoContrast": autocontrast,
    "Equalize": equalize,
    "Invert": lambda image, _: 255 - image,
    "Color": lambda image, factor: away_from(tf.image.rgb_to_grayscale(image), image, factor),
    "Contrast": contrast,
    "Brightness": lambda image, factor: away_from(0, image, factor),
    "Sharpness": sharpen,
    "ShearX": lambda image, slope: warp(image, 1.0, slope, 0.0, 0.0, 1.0, 0.0),
    "ShearY": lambda image, slope: warp(image, 1.0, 0.0, 0.0, slope, 1.0, 0.0),
    "TranslateX": lambda image, pixels: warp(image, 1.0, 0.0, pixels, 0.0, 1.0, 0.0),
    "TranslateY": lambda image, pixels: warp(image, 1.0, 0.0, 0.0, 0.0, 1.0, pixels),
    "Rotate": rotate,
    "Posterize": lambda image, bits: tf.bitwise.bitwise_and(image, 256 - (256 >> int(bits))),
    # TensorFlow makes the threshold a byte, so 256 inverts everything.
    "Solarize": lambda image, level: tf.where(image < int(level), image, 255 - image),
    "SolarizeAdd": lambda image, more: tf.where(
        image < 128, tf.saturate_cast(floats(image) + more, tf.uint8), image
    ),
    "Cutout": cutout,
}


def randaugment(image, num_ops, magnitude):
    cases = []
    for name, amount in amounts(magnitude).items():
        is_signed = name.startswith(("Shear", "Translate", "Rotate"))
        cases += [(CHANGES[name], amount), (CHANGES[name], -amount if is_signed else amount)]
    for _ in range(num_ops):
        branches = [lambda case=case, image=image: case[0](image, case[1]) for case in cases]
        chosen = tf.switch_case(tf.random.uniform([], 0, len(cases), tf.int32), branches)
        image = tf.ensure_shape(chosen, image.shape)
    return image
