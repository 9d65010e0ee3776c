//! Snapshots of arrays: those of `[[case]]`, and for `review` the built-in ones too.

mod difference;
pub(crate) mod element;

use kernel_matrix_cells::Dtype;
use lazy_regex::regex_captures;

use self::element::Value;

const FORMAT: &str = "format: 1";
const VALUES_A_LINE: usize = 6;

#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    /// The lines that say which inputs gave these arrays.
    pub heading: Vec<String>,
    pub arrays: Vec<Array>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub name: String,
    pub(crate) dtype: Dtype,
    pub(crate) shape: Vec<usize>,
    pub(crate) bytes: Vec<u8>,
}

/// A snapshot's file: `body` under the header that lets `cargo insta` read it.
pub fn file_text(source: &str, body: &str) -> String {
    format!("---\nsource: {source}\n---\n{body}")
}

/// The lines of a snapshot's file that follow its header and its format, less the blank ones.
pub fn body_lines(text: &str) -> Result<impl Iterator<Item = &str>, String> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim_end);
    let mut lines = lines.filter(|line| !line.is_empty()).peekable();
    if lines.next_if_eq(&"---").is_some() {
        lines.find(|line| *line == "---");
    }
    match lines.next() {
        Some(FORMAT) => Ok(lines),
        Some(other) => {
            Err(format!("it starts with `{other}`, and this kernel-matrix reads `{FORMAT}`"))
        }
        None => Err("it is empty".to_owned()),
    }
}

impl Snapshot {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut lines = body_lines(text)?.peekable();
        let heading = std::iter::from_fn(|| lines.next_if(|line| line.contains(": ")));
        let mut snapshot =
            Self { heading: heading.map(str::to_owned).collect(), arrays: Vec::new() };
        while let Some(title) = lines.next() {
            let mut array = Array::titled(title).ok_or(format!("`{title}` names no array"))?;
            while let Some(line) = lines.next_if(|line| line.starts_with('[')) {
                array.read_line(line)?;
            }
            if array.len() != array.capacity() {
                return Err(format!("`{title}` has {} elements", array.len()));
            }
            snapshot.arrays.push(array);
        }
        Ok(snapshot)
    }

    pub(crate) fn render(&self) -> String {
        let mut text = format!("{FORMAT}\n{}\n", self.heading.join("\n"));
        for array in &self.arrays {
            text += &format!("\n{}", array.title());
            let row = array.shape.last().map_or(1, |&size| size.max(1));
            for (index, value) in array.values().enumerate() {
                if (index % row).is_multiple_of(VALUES_A_LINE) {
                    text.push('\n');
                    text += &array.coordinates(index);
                }
                text.push(' ');
                text += &value.text(array.dtype);
            }
            text.push('\n');
        }
        text
    }
}

impl Array {
    pub fn title(&self) -> String {
        format!("{} {} {:?}", self.name, self.dtype, self.shape)
    }

    /// How many of its elements are NaN.
    fn nans(&self) -> usize {
        self.values().filter(|value| value.as_f64().is_nan()).count()
    }

    /// Its least and greatest element.
    fn bounds(&self) -> Option<[String; 2]> {
        let numbers = || self.values().filter(|value| !value.as_f64().is_nan());
        let order = |a: &Value, b: &Value| a.as_f64().total_cmp(&b.as_f64());
        Some([numbers().min_by(order)?, numbers().max_by(order)?].map(|v| v.text(self.dtype)))
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    /// How many elements its shape holds.
    pub(crate) fn capacity(&self) -> usize {
        self.shape.iter().fold(1, |product: usize, &size| product.saturating_mul(size))
    }

    pub(crate) fn elements(&self) -> impl Iterator<Item = &[u8]> {
        self.bytes.chunks(self.dtype.size())
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = Value> {
        self.elements().map(|element| Value::decode(self.dtype, element))
    }

    /// Spells a flat index as coordinates, such as `[2,0,5]`.
    pub(crate) fn coordinates(&self, mut index: usize) -> String {
        let mut parts = Vec::new();
        for &size in self.shape.iter().rev() {
            parts.insert(0, (index % size.max(1)).to_string());
            index /= size.max(1);
        }
        format!("[{}]", parts.join(","))
    }

    /// An empty array. The built-in snapshots name no dtype, since all their values are f64.
    fn titled(title: &str) -> Option<Self> {
        let (_, name, dtype, sizes) = regex_captures!(r"^(\S+) (?:(\w+) )?\[([\d, ]*)\]$", title)?;
        let dtype = match dtype {
            "" => Dtype::F64,
            named => Dtype::ALL.into_iter().find(|dtype| dtype.to_string() == named)?,
        };
        let sizes = sizes.split(',').map(str::trim).filter(|size| !size.is_empty());
        let shape = sizes.map(|size| size.parse().ok()).collect::<Option<_>>()?;
        Some(Self { name: name.to_owned(), dtype, shape, bytes: Vec::new() })
    }

    fn read_line(&mut self, line: &str) -> Result<(), String> {
        let label = self.coordinates(self.len());
        let words =
            line.strip_prefix(&label).ok_or(format!("`{line}` should start with {label}"))?;
        for word in words.split_ascii_whitespace() {
            let value = Value::parse(self.dtype, word);
            let value = value.ok_or_else(|| format!("`{word}` is no {}", self.dtype))?;
            value.encode(self.dtype, &mut self.bytes)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use kernel_matrix_kernels::FILES;

    use super::*;

    const BODY: &str = "format: 1\ncase: a\n\n\
        y f16 [2, 7]\n[0,0] 0.5 -0.0 inf NaN 1.0 2.0\n[0,6] 3.0\n[1,0] 1.0 1.0 1.0 1.0 1.0 1.0\n[1,6] 4.0\n\n\
        none f32 [0]\n\n\
        n u64 []\n[] 18446744073709551615\n";

    #[test]
    fn a_snapshot_is_written_as_it_was_read_however_it_was_saved() {
        let file = file_text("here", BODY);
        for text in [file.clone(), format!("\u{feff}{}", file.replace('\n', " \r\n"))] {
            assert_eq!(Snapshot::parse(&text).unwrap().render(), BODY);
        }
    }

    #[test]
    fn a_damaged_snapshot_is_refused() {
        for (old, new, error) in [
            ("format: 1", "format: 2", "reads `format: 1`"),
            ("[1,6] 4.0\n", "", "has 13 elements"),
            ("4.0", "4.0 5.0", "has 15 elements"),
            ("[0,6] 3.0\n", "", "should start with [0,6]"),
            ("0.5", "half", "`half` is no f16"),
            ("y f16", "y f17", "names no array"),
            ("615", "616", "u64 cannot hold"),
        ] {
            let message = Snapshot::parse(&BODY.replacen(old, new, 1)).unwrap_err();
            assert!(message.contains(error), "{old}: {message}");
        }
    }

    #[test]
    fn the_built_in_snapshots_are_read_too() {
        let is_numerics = |path: &str| path.ends_with(".snap") && !path.contains("/codegen/");
        let files: Vec<_> = FILES.iter().filter(|(path, _)| is_numerics(path)).collect();
        assert!(files.len() > 50);
        for (path, bytes) in files {
            let snapshot = Snapshot::parse(str::from_utf8(bytes).unwrap());
            assert_eq!(snapshot.map(|snapshot| snapshot.heading.len()), Ok(4), "{path}");
        }
    }
}
