//! Runs a text encoder in the ONNX format, with `rten`.

use std::error::Error;
use std::sync::Arc;

use rten::{Model, ModelOptions, NodeId, RunOptions, ThreadPool, Value, op_registry};

use super::error::ModelError;
use super::files::ModelFiles;
use super::wordpiece::Tokenizer;
use crate::meaning::{EncodeError, Encoder};

pub struct OnnxEncoder {
    tokenizer: Tokenizer,
    network: Model,
    token_input: NodeId,
    /// The other inputs, each with the value that it has for every token of a single text.
    constant_inputs: Vec<(NodeId, i32)>,
    /// One thread, so that indexing leaves the other cores to the user.
    threads: Arc<ThreadPool>,
}

impl OnnxEncoder {
    pub fn load(files: ModelFiles) -> Result<Self, ModelError> {
        let tokenizer = Tokenizer::parse(&files.tokenizer.bytes).map_err(ModelError::Tokenizer)?;
        // The operators in exports of BERT and its relatives. The others stay out of the executable.
        #[rustfmt::skip]
        let operators = op_registry!(
            Add, And, Cast, Concat, ConstantOfShape, DequantizeLinear, Div, DynamicQuantizeLinear, Equal, Erf, Expand,
            Gather, Gelu, Identity, LayerNormalization, MatMul, MatMulInteger, Mul, Pow, Range, ReduceMean, Reshape,
            Shape, Slice, Softmax, Sqrt, Squeeze, Sub, Transpose, Unsqueeze, Where
        );
        let network = ModelOptions::with_ops(operators)
            .prepack_weights(true)
            .load(files.network.bytes)
            .map_err(ModelError::Onnx)?;

        let token_input = network.find_node("input_ids").ok_or(ModelError::UnknownInputs)?;
        let constant_inputs: Vec<_> = [("attention_mask", 1), ("token_type_ids", 0)]
            .into_iter()
            .filter_map(|(name, value)| Some((network.find_node(name)?, value)))
            .collect();
        if network.input_ids().len() > 1 + constant_inputs.len() {
            return Err(ModelError::UnknownInputs);
        }
        let threads = Arc::new(ThreadPool::with_num_threads(1));
        Ok(Self { tokenizer, network, token_input, constant_inputs, threads })
    }

    fn run(&self, text: &str) -> Result<Vec<Vec<f32>>, Box<dyn Error + Send + Sync>> {
        let tokens = self.tokenizer.tokens(text);
        let count = tokens.len();
        let mut inputs = vec![(self.token_input, Value::from_shape([1, count], tokens)?.into())];
        for (input, value) in &self.constant_inputs {
            inputs.push((*input, Value::from_shape([1, count], vec![*value; count])?.into()));
        }
        let first_output = *self.network.output_ids().first().ok_or("it has no output")?;
        let options = RunOptions::default().with_thread_pool(Some(Arc::clone(&self.threads)));
        let [output] = self.network.run_n(inputs, [first_output], Some(options))?;
        let ([_, _, width], values) = output.into_shape_vec::<f32, 3>()?;
        if values.is_empty() || values.len() != count * width || !values.iter().all(|value| value.is_finite()) {
            return Err("its first output is not a vector for each token".into());
        }
        Ok(values.chunks(width).map(<[f32]>::to_vec).collect())
    }
}

impl Encoder for OnnxEncoder {
    fn encode(&self, text: &str) -> Result<Vec<Vec<f32>>, EncodeError> {
        self.run(text).map_err(EncodeError)
    }
}
