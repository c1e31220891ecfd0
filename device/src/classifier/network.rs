//! The built-in classifier's forward pass, gradients and optimiser, written out as StableHLO.

use infeed_engine::{FieldShape, Result};
use infeed_tensor::{Array, DType};

use super::Classifier;
use crate::hlo::{Function, Value, random_matrix};
use crate::inputs::VALID;
use crate::step::Program;
use crate::{Step, failure};

const F32: DType = DType::Float32;
const LARGEST_PATCH: usize = 16;
const WIDEST: f64 = 4096.0;
const USUAL_DEPTH: f64 = 4.0;
const DEEPEST: usize = 64;

pub(super) struct Network<'a> {
    image: &'a FieldShape,
    label: Option<FieldShape>,
    patches: Patches,
    precision: DType,
    width: usize,
    depth: usize,
    classes: usize,
}

/// How a batch of images becomes a matrix with one patch in each row.
///
/// Any image is seen as `[planes, height, width, channels]`, where one of the outer two is 1.
struct Patches {
    image: [usize; 4],
    patch: [usize; 2],
    grid: [usize; 2],
}

impl Patches {
    fn of(sample: &[usize]) -> Self {
        let image = match *sample {
            [planes, height, width] if planes < width => [planes, height, width, 1],
            [height, width, ref rest @ ..] => [1, height, width, rest.iter().product()],
            _ => [1, 1, 1, sample.iter().product()],
        };
        let patch = [image[1], image[2]].map(|side| (side / 4).clamp(1, LARGEST_PATCH));
        Self { image, patch, grid: [image[1] / patch[0], image[2] / patch[1]] }
    }

    fn count(&self) -> usize {
        self.grid[0] * self.grid[1]
    }

    fn len(&self) -> usize {
        self.image[0] * self.patch[0] * self.patch[1] * self.image[3]
    }

    fn cut<'f>(&self, images: Value<'f>) -> Value<'f> {
        let Self { image: [planes, height, width, channels], patch, grid } = *self;
        let (batch, run) = (images.shape()[0], patch[1] * channels);
        images
            .reshape(&[batch, planes, height, width * channels])
            .corner(&[batch, planes, grid[0] * patch[0], grid[1] * run])
            .reshape(&[batch, planes, grid[0], patch[0], grid[1], run])
            .transpose(&[0, 2, 4, 1, 3, 5])
            .reshape(&[batch * self.count(), self.len()])
    }
}

impl<'a> Network<'a> {
    /// The network whose width gives about the cost asked for. At the widest, depth grows instead.
    pub(super) fn sized(
        image: &'a FieldShape,
        label: Option<&FieldShape>,
        settings: &Classifier,
    ) -> Self {
        let patches = Patches::of(&image.shape()[1..]);
        let per_patch = settings.gflops * 1e9 / patches.count() as f64;
        // For each patch the embedding costs 4 x len x width operations, and a block 6 x width^2.
        let (linear, square) = (4.0 * patches.len() as f64, 6.0 * USUAL_DEPTH);
        let exact = ((linear * linear + 4.0 * square * per_patch).sqrt() - linear) / (2.0 * square);
        // Matrix units favour sizes with many factors of two.
        let grain = (exact.log2().floor() - 3.0).exp2().clamp(8.0, WIDEST);
        let width = ((exact / grain).round() * grain).clamp(8.0, WIDEST);
        let depth =
            if exact > WIDEST { (per_patch / width - linear) / (6.0 * width) } else { USUAL_DEPTH };
        let (width, depth) = (width as usize, (depth.round() as usize).min(DEEPEST));
        let classes = label.and_then(soft_classes).unwrap_or(settings.classes);
        let (label, precision) = (label.cloned(), settings.precision);
        Self { image, label, patches, precision, width, depth, classes }
    }

    pub(super) fn step(&self) -> Result<Step> {
        let batch = self.image.shape()[0];
        let state = self.initial_state().ok_or_else(|| {
            failure("no host memory for the built-in step's weights; lower its cost")
        })?;
        let valid = FieldShape::new(VALID, DType::Bool, [batch]);
        let inputs: Vec<_> =
            [self.image].into_iter().chain(&self.label).chain([&valid]).cloned().collect();

        let function = Function::default();
        let old: Vec<_> = state.iter().map(|(_, it)| function.parameter(F32, it.shape())).collect();
        let fields: Vec<_> =
            inputs.iter().map(|it| function.parameter(it.dtype(), it.shape())).collect();
        let (count, layers) = (old[0] + 1.0, old[1..].chunks(3));
        let weights: Vec<_> = layers.clone().map(|layer| layer[0].to(self.precision)).collect();
        let valid = fields[fields.len() - 1].to(F32);
        let (targets, wrapped) = self.targets(&function, self.label.as_ref().map(|_| fields[1]));
        let (gradients, [loss, accuracy]) = self.gradients(&weights, fields[0], targets, valid);

        let mut results = vec![count];
        results.extend(layers.zip(gradients).flat_map(|(layer, slope)| adam(layer, slope, count)));
        results.extend([loss, accuracy, (wrapped * valid).sum(&[0])]);
        Ok(Step {
            origin: "the built-in step".into(),
            program: Program::StableHlo(function.module(&results).into()),
            state,
            inputs,
            metrics: ["loss", "accuracy", "wrapped_labels"]
                .map(|name| FieldShape::new(name, F32, []))
                .into(),
            flops: Some(function.matmul_flops()),
        })
    }

    /// The step count, then each layer's weights and their two moments.
    fn initial_state(&self) -> Option<Vec<(String, Array)>> {
        let width = self.width;
        let mut layers = vec![("embedding".to_owned(), [self.patches.len(), width], 1.0)];
        layers.extend((0..self.depth).map(|block| (format!("block{block}"), [width, width], 1.0)));
        layers.push(("head".to_owned(), [width, self.classes], 0.1));

        let mut state = vec![("steps".to_owned(), Array::from_slice(&[], &[0f32])?)];
        for (seed, (name, shape, gain)) in layers.into_iter().enumerate() {
            let zeros = Array::from_slice(&shape, &vec![0f32; shape[0] * shape[1]])?;
            state.push((name.clone(), random_matrix(shape, gain, seed as u32)?));
            state.push((format!("{name}.mean"), zeros.clone()));
            state.push((format!("{name}.variance"), zeros));
        }
        Some(state)
    }

    /// Each sample's distribution over the classes, and whether its label was out of range.
    fn targets<'f>(
        &self,
        function: &'f Function,
        label: Option<Value<'f>>,
    ) -> (Value<'f>, Value<'f>) {
        let (batch, classes) = (self.image.shape()[0], self.classes as f64);
        let zeros = function.iota(&[batch], 0) * 0.0;
        let label = match label {
            Some(label) if self.label.as_ref().and_then(soft_classes).is_some() => {
                return (label.to(F32), zeros.to(F32));
            }
            Some(label) => {
                let list = label.reshape(&[batch, label.shape()[1..].iter().product()]);
                list.corner(&[batch, 1]).reshape(&[batch]).to(DType::Int64)
            }
            None => zeros,
        };
        let class = (label.zip("remainder", classes) + classes).zip("remainder", classes);
        (function.iota(&[batch, self.classes], 1).is("EQ", class), class.is("NE", label))
    }

    /// The gradient of the mean loss for each of `weights`, with that loss and the accuracy.
    fn gradients<'f>(
        &self,
        weights: &[Value<'f>],
        images: Value<'f>,
        targets: Value<'f>,
        valid: Value<'f>,
    ) -> (Vec<Value<'f>>, [Value<'f>; 2]) {
        let (batch, patches, width) = (valid.shape()[0], self.patches.count(), self.width);
        let (blocks, head) = (&weights[1..=self.depth], weights[self.depth + 1]);
        // Shrinking each block's share keeps a deep network's activations the size of a shallow one's.
        let share = 1.0 / self.depth as f64;

        let pixels = self.centred(self.patches.cut(images));
        let mut hidden = pixels.matmul(1, weights[0], 0);
        let mut passes = Vec::new();
        for &block in blocks {
            let active = hidden.matmul(1, block, 0).zip("maximum", 0.0);
            passes.push((block, hidden, active));
            hidden = hidden + active * share;
        }
        let pooled = hidden.to(F32).reshape(&[batch, patches, width]).sum(&[1]) / patches as f64;
        // Features of unit size bound the logits whatever the scale of the pixels.
        let scale = ((pooled * pooled).sum(&[1]) / width as f64 + 1e-4).map("rsqrt");
        let features = pooled * scale;
        let logits = features.to(self.precision).matmul(1, head, 0).to(F32);
        let shifted = logits - logits.max(&[1]);
        let log_chances = shifted - shifted.map("exponential").sum(&[1]).map("log");

        let weight = valid / valid.sum(&[0]).zip("maximum", 1.0);
        let loss = (log_chances * targets * weight).sum(&[0, 1]).map("negate");
        let accuracy = ((shifted.is("EQ", 0.0) * targets).max(&[1]) * weight).sum(&[0]);

        let chances = log_chances.map("exponential") * targets.sum(&[1]);
        let d_logits = ((chances - targets) * weight).to(self.precision);
        let mut gradients = vec![features.to(self.precision).matmul(0, d_logits, 0)];
        let d_features = d_logits.matmul(1, head, 1).to(F32);
        let along = (d_features * features).sum(&[1]) / width as f64;
        let mut d_hidden = ((d_features - features * along) * scale / patches as f64)
            .to(self.precision)
            .broadcast(&[batch, patches, width], &[0, 2])
            .reshape(&[batch * patches, width]);
        for (block, input, active) in passes.into_iter().rev() {
            let d_active = d_hidden * active.is("GT", 0.0) * share;
            gradients.push(input.matmul(0, d_active, 0));
            d_hidden = d_hidden + d_active.matmul(1, block, 1);
        }
        gradients.push(pixels.matmul(0, d_hidden, 0));
        gradients.reverse();
        (gradients, [loss, accuracy])
    }

    /// Unsigned pixels mapped to about -2 to 2; others as they are.
    fn centred<'f>(&self, pixels: Value<'f>) -> Value<'f> {
        let middle = match self.image.dtype() {
            DType::UInt8 => 128.0,
            DType::UInt16 => 32768.0,
            _ => return pixels.to(self.precision),
        };
        (pixels.to(self.precision) - middle) * (2.0 / middle)
    }
}

/// The number of classes, if each label is a distribution over them.
fn soft_classes(label: &FieldShape) -> Option<usize> {
    match *label.shape() {
        [_, classes] if classes > 1 && label.dtype().is_float() => Some(classes),
        _ => None,
    }
}

/// A layer's weights, mean and variance after the `count`th step of Adam.
fn adam<'f>(layer: &[Value<'f>], gradient: Value<'f>, count: Value<'f>) -> [Value<'f>; 3] {
    const DECAYS: [f64; 2] = [0.9, 0.99];
    // Dividing by the fan-in makes a step move the layer's output equally at every width.
    let rate = 0.25 / layer[0].shape()[0] as f64;
    let gradient = gradient.to(F32);
    let mean = layer[1] * DECAYS[0] + gradient * (1.0 - DECAYS[0]);
    let variance = layer[2] * DECAYS[1] + gradient * gradient * (1.0 - DECAYS[1]);
    let [first, second] = DECAYS.map(|decay| (count * decay.ln()).map("exponential") * -1.0 + 1.0);
    let change = mean / first / ((variance / second).map("sqrt") + 1e-8);
    [layer[0] - change * rate, mean, variance]
}
