//! clinlab's whole command line, with one more component of each kind.

mod encoder;
mod head;
mod loss;
mod metric;
mod optimizer;
mod source;
mod task;
mod tokenizer;

use clinlab::Registry;

fn registry() -> Registry {
    let mut registry = Registry::for_plugin(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
    registry
        .add_task::<task::Ordinal>()
        .add_source::<source::Dictations>()
        .add_optimizer::<optimizer::Lion>()
        .add_tokenizer::<tokenizer::Stems>()
        .add_encoder::<encoder::GatedCnn>()
        .add_head::<head::SharedAttention>()
        .add_loss::<loss::SquaredHinge>()
        .add_metric::<metric::HammingLoss>()
        .add_entry("models/gated", include_str!("../gated.toml"));
    registry
}

fn main() -> std::process::ExitCode {
    clinlab::main(&registry())
}

#[cfg(test)]
mod tests {
    use clinlab::{Builder, Component, Head, HeadInput, HeadLayer, Init, schemars, serde::Deserialize};

    use super::*;

    #[test]
    fn the_components_conform_together_and_beside_built_in_ones() {
        for change in ["", "head.type = 'caml'", "encoder = { type = 'bigru', hidden = 8 }"] {
            registry().conform(&format!("extends = 'models/gated'\n{change}")).unwrap();
        }
    }

    #[derive(Deserialize, schemars::JsonSchema)]
    #[serde(crate = "clinlab::serde")]
    struct Careless {}

    impl Component for Careless {
        const NAME: &'static str = "careless";
    }

    impl Head for Careless {
        fn build(&self, input: HeadInput, builder: &mut Builder) -> Box<dyn HeadLayer> {
            builder.parameter("forgotten", [1, 1], Init::Constant(0.0));
            head::SharedAttention::default().build(input, builder)
        }
    }

    #[test]
    fn the_kit_names_a_parameter_that_cannot_learn() {
        let verdict =
            registry().add_head::<Careless>().conform("extends = 'models/gated'\nhead.type = 'careless'");
        assert_eq!(verdict.unwrap_err().message(), "`head.forgotten` gets no finite gradient");
    }
}
