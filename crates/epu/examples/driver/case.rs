//! One case: its chip, its tensors and its parameters.

use std::{fs, time::Instant};

use corefield_epu::{Ddr, Element, Epu, HostVectors, Machine, RunOptions, Tensor, Window};
use corefield_fabric::{Chip, Record};
use serde_json::{Value, from_value, json};

pub type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

pub struct Case {
    pub epu: Epu,
    /// The host's vector instructions in use, which may be plainer than those asked for.
    vectors: HostVectors,
    fields: Value,
}

impl Case {
    pub fn new(line: &str) -> Outcome<Self> {
        let fields: Value = serde_json::from_str(line)?;
        let mut machine = Machine::load(fields["machine"].as_str().ok_or("no machine")?)?;
        for setting in from_value::<Vec<String>>(fields["settings"].clone())? {
            machine.set(&setting)?;
        }
        let mut options = RunOptions::default();
        options.threads = from_value(fields["threads"].clone())?;
        options.check = fields["check"] == true;
        let epu = Epu::new(&machine, &options)?;
        let mut case = Self { epu, vectors: HostVectors::Portable, fields };
        case.epu.set_cycles_only(case.fields["cycles_only"] == true);
        let levels = [
            ("portable", HostVectors::Portable),
            ("avx2", HostVectors::Avx2),
            ("avx512", HostVectors::Avx512),
        ];
        case.vectors = case.epu.limit_host_vectors(case.choice("vectors", levels)?);
        Ok(case)
    }

    pub fn text(&self, key: &str) -> Outcome<&str> {
        Ok(self.fields[key].as_str().ok_or(format!("`{key}` must be text"))?)
    }

    pub fn number<T: TryFrom<i64>>(&self, key: &str) -> Outcome<T> {
        let number = self.fields[key].as_i64().and_then(|number| number.try_into().ok());
        Ok(number.ok_or(format!("`{key}` must be a number"))?)
    }

    pub fn choice<T, const N: usize>(&self, key: &str, choices: [(&str, T); N]) -> Outcome<T> {
        let chosen = choices.into_iter().find(|(name, _)| self.fields[key] == *name);
        Ok(chosen.ok_or(format!("`{key}` is not one of its choices"))?.1)
    }

    pub fn window(&self) -> Outcome<Window> {
        let [size, stride, dilation, before, after] = from_value(self.fields["window"].clone())?;
        Ok(Window::new(size).stride(stride).dilation(dilation).padding(before, after))
    }

    pub fn input_type(&self, index: usize) -> &str {
        self.fields["inputs"][index]["type"].as_str().unwrap_or_default()
    }

    pub fn input<T: Element>(&self, index: usize) -> Outcome<Tensor<T>> {
        let input = &self.fields["inputs"][index];
        let bytes = fs::read(input["file"].as_str().ok_or("an input has no file")?)?;
        let ddr = Ddr::from_vec(
            from_value(input["shape"].clone())?,
            bytemuck::pod_collect_to_vec(&bytes),
        )?;
        Ok(if input["in_ocm"] == true { self.epu.load(&ddr)?.anywhere() } else { ddr.anywhere() })
    }

    /// Runs `kernel` as often as the case asks, saves its outputs, and reports the last run's
    /// profile and the host time of each.
    pub fn measure<O: Element, const K: usize>(
        &self,
        mut kernel: impl FnMut([&Tensor<O>; K]) -> corefield_epu::Result<()>,
    ) -> Outcome<Value> {
        let mut outputs = Vec::new();
        for index in 0..K {
            let output = &self.fields["outputs"][index];
            let shape = from_value(output["shape"].clone())?;
            outputs.push(match output["in_ocm"] == true {
                true => self.epu.allocate(shape)?.anywhere(),
                false => Ddr::zeros(shape)?.anywhere(),
            });
        }
        let (mut profile, mut seconds) = (self.epu.finish()?, Vec::new());
        for _ in 0..self.number("repeats")? {
            let (before, started) = (self.epu.finish()?, Instant::now());
            kernel(std::array::from_fn(|index| &outputs[index]))?;
            profile = self.epu.finish()? - before;
            seconds.push(started.elapsed().as_secs_f64());
        }
        for (index, output) in outputs.iter().enumerate().filter(|_| !self.epu.cycles_only()) {
            let file =
                self.fields["outputs"][index]["file"].as_str().ok_or("an output has no file")?;
            let elements = output.as_ddr().map_or_else(|| output.peek(), |ddr| ddr.to_vec())?;
            fs::write(file, bytemuck::cast_slice(&elements))?;
        }
        let mut record = Record::new("");
        self.epu.fill_record(&mut record);
        if let Some(error) = record.errors().next() {
            return Err(error.message.as_str().into());
        }
        let vectors = format!("{:?}", self.vectors).to_lowercase();
        Ok(json!({ "profile": profile.to_json(), "seconds": seconds, "vectors": vectors }))
    }
}
