//! The gradient norm and the optimizer's step, each over many tensors in one launch.

use cubecl::prelude::*;

use crate::{
    AdamStep, Gradient, Matrix, SgdStep, UpdateRule, WeightUpdate,
    gpu::{
        buffer::Buffer,
        grid::{THREADS, block, blocks, sum_over_lanes},
        sums::row_sums,
    },
};

/// The values of one block.
const CHUNK: usize = 16 * THREADS;
/// The most tensors in a launch. CUDA allows 4 KiB of arguments, and each buffer takes 12 bytes.
const MOST_TENSORS: usize = 32;
/// The floats that describe one tensor's step.
const COEFFICIENTS: usize = 7;

/// The tensors of one launch. A kernel takes a fixed number, so that it is compiled only once.
struct LaunchGroup {
    size: usize,
    /// The first block of each tensor, and the end of the last. Tensors past those given have no blocks.
    first_blocks: Buffer,
    blocks: usize,
}

impl LaunchGroup {
    /// The number of tensors in a launch, if each needs so many buffers.
    fn size(any: &Buffer, buffers: usize) -> usize {
        let bindings = any.client().properties().hardware.max_bindings as usize;
        // Two tables and CubeCL's own metadata need bindings too.
        ((bindings - 3) / buffers).min(MOST_TENSORS)
    }

    fn new(size: usize, tensors: &[&Buffer]) -> Self {
        let mut first_blocks = vec![0];
        for index in 0..size {
            first_blocks
                .push(first_blocks[index] + tensors.get(index).map_or(0, |it| it.len().div_ceil(CHUNK)));
        }
        Self { size, blocks: first_blocks[size], first_blocks: tensors[0].indices(first_blocks) }
    }

    /// `buffers`, and then `filler` for each tensor that is missing.
    fn arguments<'a>(
        &self,
        buffers: impl Iterator<Item = &'a Buffer>,
        filler: &'a Buffer,
    ) -> SequenceArg<Box<[f32]>> {
        let mut arguments = SequenceArg::new();
        for buffer in buffers.chain(std::iter::repeat(filler)).take(self.size) {
            arguments.push(buffer.argument());
        }
        arguments
    }
}

/// This thread's first value in a `tensor` of this `length`, and the end of its block's, which is zero in another tensor.
#[cube]
fn own_chunk(first_blocks: &[u32], tensor: usize, length: usize) -> (usize, usize) {
    let first = first_blocks[tensor] as usize;
    let is_own = first <= CUBE_POS && CUBE_POS < first_blocks[tensor + 1] as usize;
    let start = select(is_own, (CUBE_POS - first) * CHUNK, 0usize);
    (start + UNIT_POS_X as usize, select(is_own, (start + CHUNK).min(length), 0usize))
}

#[cube(launch)]
fn sum_of_squares_kernel(
    tensors: &Sequence<Box<[f32]>>,
    first_blocks: &[u32],
    sums: &mut [f32],
    first_sum: usize,
) {
    let mut own = 0.0f32;
    #[unroll]
    for tensor in 0..tensors.len() {
        let values = tensors.index(tensor);
        let (start, end) = own_chunk(first_blocks, tensor, values.len());
        for at in range_stepped(start, end, THREADS) {
            own += values[at] * values[at];
        }
    }
    let sum = sum_over_lanes(own);
    if UNIT_POS_X == 0 && CUBE_POS < first_blocks[first_blocks.len() - 1] as usize {
        sums[first_sum + CUBE_POS] = sum;
    }
}

/// The root of the sum of the squares of all values, as `[1, 1]`. There must be a matrix.
pub(crate) fn norm(matrices: Vec<Matrix>) -> Matrix {
    let buffers: Vec<_> = matrices.into_iter().map(Buffer::new).collect();
    let (any, mut first_sum) = (&buffers[0], 0);
    let (size, sums) = (
        LaunchGroup::size(any, 1),
        any.new_empty([1, buffers.iter().map(|it| it.len().div_ceil(CHUNK)).sum()]),
    );
    for tensors in buffers.chunks(size) {
        let group = LaunchGroup::new(size, &Vec::from_iter(tensors));
        sum_of_squares_kernel::launch(
            any.client(),
            blocks(group.blocks),
            block(),
            group.arguments(tensors.iter(), any),
            group.first_blocks.argument(),
            sums.argument(),
            first_sum,
        );
        first_sum += group.blocks;
    }
    row_sums(sums.into_matrix()).sqrt()
}

#[derive(CubeLaunch, CubeType)]
struct UpdateBuffers {
    weights: Sequence<Box<[f32]>>,
    gradients: Sequence<Box<[f32]>>,
    scales: Sequence<Box<[f32]>>,
    /// Adam's first moment, or SGD's velocity.
    means: Sequence<Box<[f32]>>,
    squares: Sequence<Box<[f32]>>,
}

/// With two `slots` of state it is Adam, with one SGD with momentum, and with none plain SGD.
#[cube(launch)]
fn optimizer_kernel(
    tensors: &mut UpdateBuffers,
    first_blocks: &[u32],
    coefficients: &[f32],
    #[comptime] slots: usize,
) {
    #[unroll]
    for tensor in 0..tensors.weights.len() {
        let (start, end) = own_chunk(first_blocks, tensor, tensors.weights.index(tensor).len());
        if start < end {
            let first = tensor * COEFFICIENTS;
            let (step_size, l2, shrink) =
                (coefficients[first], coefficients[first + 1], coefficients[first + 2]);
            let (beta1, beta2) = (coefficients[first + 3], coefficients[first + 4]);
            let (correction, epsilon) = (coefficients[first + 5], coefficients[first + 6]);
            let scale = tensors.scales.index(tensor)[0];
            for at in range_stepped(start, end, THREADS) {
                let weight = tensors.weights.index(tensor)[at];
                let gradient = tensors.gradients.index(tensor)[at] * scale + l2 * weight;
                let mut change = step_size * gradient;
                if comptime!(slots == 1) {
                    let velocity = beta1 * tensors.means.index(tensor)[at] + gradient;
                    tensors.means.index_mut(tensor)[at] = velocity;
                    change = step_size * velocity;
                }
                if comptime!(slots == 2) {
                    let mean = beta1 * tensors.means.index(tensor)[at] + (1.0f32 - beta1) * gradient;
                    let square =
                        beta2 * tensors.squares.index(tensor)[at] + (1.0f32 - beta2) * gradient * gradient;
                    tensors.means.index_mut(tensor)[at] = mean;
                    tensors.squares.index_mut(tensor)[at] = square;
                    change = step_size * mean / (square.sqrt() * correction + epsilon);
                }
                tensors.weights.index_mut(tensor)[at] = weight * shrink - change;
            }
        }
    }
}

/// One weight's update, ready for the kernel.
struct Operands {
    weight: Buffer,
    gradient: Buffer,
    scale: Option<Buffer>,
    state: Vec<Buffer>,
    coefficients: [f32; COEFFICIENTS],
}

impl Operands {
    fn new(WeightUpdate { rule, weight, mut gradient, state }: WeightUpdate) -> Self {
        let coefficients = match rule {
            UpdateRule::Adam(AdamStep {
                step_size,
                betas: [beta1, beta2],
                correction,
                epsilon,
                l2,
                shrink,
            }) => [step_size, l2, shrink, beta1, beta2, correction, epsilon],
            UpdateRule::Sgd(SgdStep { lr, momentum, l2 }) => [lr, l2, 1.0, momentum, 0.0, 0.0, 0.0],
        };
        Self {
            weight: Buffer::owned(weight),
            scale: gradient.scale.take().map(Buffer::new),
            gradient: Buffer::new(Gradient::dense(gradient)),
            state: state.into_iter().map(Buffer::owned).collect(),
            coefficients,
        }
    }
}

/// Each weight and its state after the step. There must be one, and all must have equally many slots of state.
pub(crate) fn update(updates: Vec<WeightUpdate>) -> Vec<(Matrix, Vec<Matrix>)> {
    let all: Vec<_> = updates.into_iter().map(Operands::new).collect();
    let (any, slots) = (&all[0].weight, all[0].state.len());
    assert!(all.iter().all(|it| it.state.len() == slots && it.gradient.len() == it.weight.len()));
    // Stands for a missing scale, and fills the places that are never read.
    let (one, size) = (any.table(vec![1f32]), LaunchGroup::size(any, 5));
    for operands in all.chunks(size) {
        let group = LaunchGroup::new(size, &operands.iter().map(|it| &it.weight).collect::<Vec<_>>());
        let each = |pick: fn(&Operands) -> Option<&Buffer>| {
            group.arguments(operands.iter().map(|it| pick(it).unwrap_or(&one)), &one)
        };
        let tensors = UpdateBuffersLaunch::new(
            each(|it| Some(&it.weight)),
            each(|it| Some(&it.gradient)),
            each(|it| it.scale.as_ref()),
            each(|it| it.state.first()),
            each(|it| it.state.get(1)),
        );
        let coefficients = any.table(operands.iter().flat_map(|it| it.coefficients).collect());
        let [first_blocks, coefficients] = [&group.first_blocks, &coefficients].map(Buffer::argument);
        optimizer_kernel::launch(
            any.client(),
            blocks(group.blocks),
            block(),
            tensors,
            first_blocks,
            coefficients,
            slots,
        );
    }
    all.into_iter()
        .map(|it| (it.weight.into_matrix(), it.state.into_iter().map(Buffer::into_matrix).collect()))
        .collect()
}
