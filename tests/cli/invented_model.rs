//! A ModernBERT with random weights, as transformers would save it.

use rand::{Rng, SeedableRng, rngs::StdRng};
use safetensors::{Dtype, tensor::TensorView};
use serde_json::json;

use crate::project::Project;

const WIDTH: usize = 16;
const INNER: usize = 24;
const LAYERS: usize = 3;
/// More than `pretrain.toml`'s tokenizer has.
const TOKENS: usize = 320;

/// `models/fine-tune` on the files that `init` writes, with the model in `modern/`.
const SPEC: &str = r#"
extends = "models/fine-tune"
task.type = "multilabel"
data = { type = "files", train = "data/train.jsonl", valid = "data/valid.jsonl", test = "data/test.jsonl" }
encoder.weights = "modern"
train.steps = 3
"#;

fn shapes() -> Vec<(String, Vec<usize>)> {
    let mut shapes = vec![
        ("embeddings.tok_embeddings".into(), vec![TOKENS, WIDTH]),
        ("embeddings.norm".into(), vec![WIDTH]),
        ("final_norm".into(), vec![WIDTH]),
    ];
    for layer in 0..LAYERS {
        let own = [
            ("attn_norm", vec![WIDTH]),
            ("attn.Wqkv", vec![3 * WIDTH, WIDTH]),
            ("attn.Wo", vec![WIDTH, WIDTH]),
            ("mlp_norm", vec![WIDTH]),
            ("mlp.Wi", vec![2 * INNER, WIDTH]),
            ("mlp.Wo", vec![WIDTH, INNER]),
        ];
        let own = own.into_iter().skip(usize::from(layer == 0));
        shapes.extend(own.map(|(name, shape)| (format!("layers.{layer}.{name}"), shape)));
    }
    shapes
}

impl Project {
    /// Writes the model, in two shards and with a trained tokenizer, into `modern/`, and its spec as `modern.toml`.
    pub fn write_modernbert(&self) {
        let pretrained = self.run("pretrain.toml --set train.steps=0").1;
        self.write("modern/tokenizer.json", self.read(format!("{pretrained}/model/tokenizer.json")));
        let config = json!({
            "model_type": "modernbert", "vocab_size": TOKENS, "hidden_size": WIDTH, "intermediate_size": INNER,
            "num_hidden_layers": LAYERS, "num_attention_heads": 2, "local_attention": 8, "max_position_embeddings": 48,
        });
        self.write("modern/config.json", config.to_string());

        let (mut random, mut index) = (StdRng::seed_from_u64(0), json!({ "weight_map": {} }));
        for (number, shard) in shapes().chunks(12).enumerate() {
            let (file, mut tensors) = (format!("model-{number}.safetensors"), Vec::new());
            for (name, shape) in shard {
                let (name, mean) = (format!("model.{name}.weight"), if shape.len() == 1 { 1.0 } else { 0.0 });
                let values =
                    (0..shape.iter().product::<usize>()).map(|_| mean + random.random_range(-0.3..0.3f32));
                index["weight_map"][&name] = file.as_str().into();
                tensors.push((name, shape, values.flat_map(f32::to_le_bytes).collect::<Vec<_>>()));
            }
            let views = tensors.iter().map(|(name, shape, bytes)| {
                (name, TensorView::new(Dtype::F32, shape.to_vec(), bytes).unwrap())
            });
            self.write(format!("modern/{file}"), safetensors::serialize(views, None).unwrap());
        }
        self.write("modern/model.safetensors.index.json", index.to_string());
        self.write("modern.toml", SPEC);
    }
}
