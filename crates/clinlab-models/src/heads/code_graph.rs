use burn::tensor::activation::relu;
use clinlab_kernels::{Matrix, RowMap, gather};
use clinlab_nn::{Builder, Dense, Init, Parameter, Pass, layers::means};
use clinlab_spec::Component;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{
    output::PerLabel,
    titles::{OptionalProjection, mean_vectors},
};
use crate::{Head, HeadInput, HeadLayer, Logits, States, Subset, encoders::DenseCnnConfig};

/// MSATT-KG's label attention. Each label's query starts as the mean embedding of the label's title, and passes through
/// graph convolutions over the hierarchy of codes.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CodeGraphConfig {
    /// The number of graph convolutions. With 0, this is the head of the LEAM authors' script for MIMIC.
    #[default(2)]
    #[schemars(range(max = 16))]
    layers: usize,
    /// The dropout probability for each label's attention-pooled vector.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: f64,
}

impl Component for CodeGraphConfig {
    const NAME: &'static str = "code-graph";
    const SOURCE: &'static str = DenseCnnConfig::SOURCE;
}

impl Head for CodeGraphConfig {
    fn build(
        &self,
        input @ HeadInput { width, labels, .. }: HeadInput,
        builder: &mut Builder,
    ) -> Box<dyn HeadLayer> {
        let ((vectors, _), count, parents) = (input.reader(), labels.count(), &labels.tree.parents);
        let mut children = vec![Vec::new(); parents.len()];
        for (node, parent) in parents.iter().enumerate() {
            parent.inspect(|&parent| children[parent].push(node));
        }
        let mut before = vectors.shape[1];
        let convolutions: Vec<_> = (0..self.layers)
            .map(|index| {
                let inputs = 3 * std::mem::replace(&mut before, width);
                Dense::new(builder, &format!("graph.{index}"), inputs, width, Init::xavier(inputs, width))
            })
            .collect();
        Box::new(CodeGraph {
            nodes: builder.given("nodes", mean_vectors(&labels.titles, vectors), true),
            parents: RowMap::picking(parents.len(), parents.iter().copied()),
            children,
            convolutions,
            bridge: OptionalProjection::new(builder, before, width),
            output: PerLabel::new(builder, width, &[], count, Init::xavier(width, count)),
            count,
            dropout: self.dropout,
        })
    }

    fn needs_hierarchy(&self) -> bool {
        self.layers > 0
    }

    fn reads_titles(&self) -> bool {
        true
    }
}

struct CodeGraph {
    nodes: Parameter,
    parents: RowMap,
    children: Vec<Vec<usize>>,
    /// Each reads a node, its parent and the mean of its children, laid end to end.
    convolutions: Vec<Dense>,
    bridge: OptionalProjection,
    output: PerLabel,
    count: usize,
    dropout: f64,
}

impl HeadLayer for CodeGraph {
    fn forward(&self, pass: &Pass, States { values, spans, .. }: &States, labels: Subset) -> Logits {
        let nodes = self.convolutions.iter().fold(pass.weight(self.nodes), |nodes, convolution| {
            let parents = gather(nodes.clone(), self.parents.clone());
            let children =
                means(pass, nodes.clone(), self.children.iter().map(|own| own.iter().copied()).collect());
            relu(convolution.forward(pass, Matrix::cat(vec![nodes, parents, children], 1)))
        });
        let queries = self.bridge.forward(pass, Subset::Only(&labels.members(self.count)).rows(nodes));
        let vectors = pass.attend(queries, values.clone(), values.clone(), spans);
        self.output.forward(pass, pass.dropout(vectors, self.dropout), labels).into()
    }
}
