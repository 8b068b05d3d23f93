//! Gives each peripheral all its registers: those that it derives from another, and one for each member of a list.
//!
//! Anything with `derivedFrom` has what its base has, unless it says otherwise, and a base may have a base in turn. A
//! base is named by a path, which is looked for in the enclosing cluster or peripheral first, and then outwards.

use svd_parser::svd::{self, Device, DimElement, MaybeArray, RegisterCluster};

use crate::front::syntax::limits;

/// A register, or a cluster or a peripheral with its members.
#[derive(Clone)]
pub struct Part {
    /// An array's has `%s` for its index.
    pub name: String,
    /// What tells it from others of its name.
    pub group: Option<String>,
    /// From the start of what holds it. A peripheral's is its address.
    pub offset: u64,
    /// The length and the stride, for a name such as `CC[%s]`.
    pub array: Option<(u32, u32)>,
    pub contents: Contents,
}

#[derive(Clone)]
pub enum Contents {
    Register { bits: u32, signed_bits: Option<u32>, fields: Vec<Field> },
    Members(Vec<Part>),
}

#[derive(Clone)]
pub struct Field {
    pub name: String,
    pub position: u64,
    pub width: u32,
}

/// The name of the element at fault, and what is wrong.
type Expanding<'a, T> = Result<T, (&'a str, String)>;

/// Clusters within one another, and the bases of one element.
const MOST_DEPTH: usize = 32;

#[derive(Clone, Copy)]
enum Element<'a> {
    Peripheral(&'a svd::Peripheral),
    Cluster(&'a svd::Cluster),
    Register(&'a svd::Register),
}

/// What the three kinds have in common.
struct Head<'a> {
    name: &'a str,
    base: Option<&'a str>,
    offset: u64,
    bits: Option<u32>,
    dim: Option<&'a DimElement>,
    members: &'a [RegisterCluster],
}

/// An element, after those that hold it.
type Path<'a> = Vec<Element<'a>>;

impl<'a> Element<'a> {
    fn of(member: &'a RegisterCluster) -> Self {
        match member {
            RegisterCluster::Register(register) => Self::Register(register),
            RegisterCluster::Cluster(cluster) => Self::Cluster(cluster),
        }
    }

    fn head(self) -> Head<'a> {
        let (name, base, offset, properties, dim, members) = match self {
            Self::Peripheral(it) => {
                let members = it.registers.as_deref().unwrap_or_default();
                (&it.name, &it.derived_from, it.base_address, &it.default_register_properties, dim_of(it), members)
            }
            Self::Cluster(it) => {
                let offset = it.address_offset.into();
                (&it.name, &it.derived_from, offset, &it.default_register_properties, dim_of(it), &it.children[..])
            }
            Self::Register(it) => {
                (&it.name, &it.derived_from, it.address_offset.into(), &it.properties, dim_of(it), &[][..])
            }
        };
        Head { name, base: base.as_deref(), offset, bits: properties.size, dim, members }
    }

    fn register(self) -> Option<&'a svd::Register> {
        if let Self::Register(register) = self { Some(register) } else { None }
    }

    /// A list also goes by its name with no index, and by those of its members.
    fn is_named(self, wanted: &str) -> bool {
        let Head { name, dim, .. } = self.head();
        let in_list = |dim: &DimElement| {
            let some_indices = dim.indexes().take(MOST_DEPTH * MOST_DEPTH);
            some_indices.chain(["".into()]).any(|index| with_index(name, &index) == wanted)
        };
        name.trim() == wanted || dim.is_some_and(in_list)
    }
}

fn dim_of<T>(element: &MaybeArray<T>) -> Option<&DimElement> {
    if let MaybeArray::Array(_, dim) = element { Some(dim) } else { None }
}

pub fn with_index(name: &str, index: &str) -> String {
    name.trim().replace("[%s]", "%s").replace("%s", index.trim())
}

pub fn too_many_parts() -> String {
    format!("the file has more than {} registers and fields", limits::SVD_PARTS)
}

pub fn peripherals(device: &Device) -> Expanding<'_, Vec<Part>> {
    let mut expander = Expander { device, parts: 0, steps: 0 };
    let (mut all, bits) = (Vec::new(), device.default_register_properties.size.unwrap_or(32));
    for peripheral in &device.peripherals {
        let parts = expander.parts(vec![Element::Peripheral(peripheral)], bits, 0)?;
        // A digit too many in one address need not spoil the others.
        all.extend(parts.into_iter().filter(|part| part.offset <= u32::MAX.into()).map(rebased));
    }
    Ok(all)
}

/// Some files give a register below its peripheral's address an offset that wraps round. The peripheral then begins there.
fn rebased(mut peripheral: Part) -> Part {
    if let Contents::Members(members) = &mut peripheral.contents {
        let lowest = members.iter().map(|member| member.offset as i32).min().unwrap_or(0).min(0);
        members.iter_mut().for_each(|member| member.offset = (member.offset as i32).abs_diff(lowest).into());
        peripheral.offset = (peripheral.offset as u32).wrapping_add_signed(lowest).into();
    }
    peripheral
}

struct Expander<'a> {
    device: &'a Device,
    /// The registers and fields so far.
    parts: usize,
    /// The searches for a base that are under way.
    steps: usize,
}

impl<'a> Expander<'a> {
    /// One part, or one for each member of a list. `bits` is the width of a register that gives none.
    fn parts(&mut self, path: Path<'a>, bits: u32, depth: usize) -> Expanding<'a, Vec<Part>> {
        let (before, lineage) = (self.parts, self.lineage(path)?);
        let elements = || lineage.iter().filter_map(|path| path.last().copied());
        let own @ Head { name, offset, .. } = elements().next().expect("an element is in its own lineage").head();
        if depth > MOST_DEPTH {
            return Err((name, format!("`{name}` is within itself, or within more than {MOST_DEPTH} clusters")));
        }
        let bits = elements().find_map(|it| it.head().bits).unwrap_or(bits);
        let registers = || elements().filter_map(Element::register);
        let contents = match elements().next().and_then(Element::register) {
            Some(_) => {
                let fields = registers().find_map(|it| it.fields.as_deref()).unwrap_or_default();
                let signed_bits = registers().find_map(|it| it.datatype).and_then(signed_width);
                Contents::Register { bits, signed_bits, fields: self.fields(fields)? }
            }
            None => {
                let members = members(&lineage).into_iter().map(|member| self.parts(member, bits, depth + 1));
                Contents::Members(members.collect::<Result<Vec<_>, _>>()?.concat())
            }
        };
        let group = registers().next().and_then(|it| it.alternate_group.clone());
        let part = Part { name: name.trim().to_owned(), group, offset, array: None, contents };
        self.count(1, name)?;
        let inherited = if name.contains("%s") { elements().find_map(|it| it.head().dim) } else { None };
        let Some(dim) = own.dim.or(inherited) else { return Ok(vec![part]) };

        let counts_from_zero =
            dim.dim_index.iter().flatten().zip(0..).all(|(index, at)| index.trim().parse() == Ok(at));
        if depth > 0 && name.trim().ends_with("[%s]") && counts_from_zero && dim.dim > 0 {
            // It may yet have to be written as a list.
            let stride = dim.dim_increment;
            let is_dense = matches!(part.contents, Contents::Register { bits: bits @ (8 | 16 | 32 | 64), .. } if bits / 8 == stride);
            self.count(if is_dense { 0 } else { (self.parts - before).saturating_mul(dim.dim as usize) }, name)?;
            return Ok(vec![Part { array: Some((dim.dim, stride)), ..part }]);
        }
        self.count((self.parts - before).saturating_mul(dim.dim as usize), name)?;
        Ok(dim.indexes().zip(0..).map(|(index, at)| part.member(&index, at, dim.dim_increment)).collect())
    }

    fn fields(&mut self, fields: &'a [svd::Field]) -> Expanding<'a, Vec<Field>> {
        let mut all = Vec::new();
        for field in fields {
            let (position, width) = (u64::from(field.bit_range.offset), field.bit_range.width);
            self.count(dim_of(field).map_or(1, |dim| dim.dim as usize), &field.name)?;
            match dim_of(field) {
                None => all.push(Field { name: field.name.trim().to_owned(), position, width }),
                Some(dim) => all.extend(dim.indexes().zip(0..).map(|(index, at)| {
                    let position = position + at * u64::from(dim.dim_increment);
                    Field { name: with_index(&field.name, &index), position, width }
                })),
            }
        }
        Ok(all)
    }

    fn count(&mut self, parts: usize, name: &'a str) -> Expanding<'a, ()> {
        self.parts = self.parts.saturating_add(parts);
        if self.parts > limits::SVD_PARTS { Err((name, too_many_parts())) } else { Ok(()) }
    }

    /// An element, its base, and so on.
    fn lineage(&mut self, path: Path<'a>) -> Expanding<'a, Vec<Path<'a>>> {
        let (mut lineage, steps) = (vec![path], self.steps);
        while let Some((last, holders)) = lineage.last().and_then(|path| path.split_last())
            && let Head { name, base: Some(base), .. } = last.head()
        {
            self.steps += 1;
            if self.steps > MOST_DEPTH {
                return Err((name, format!("`{name}` derives from itself, or through more than {MOST_DEPTH} others")));
            }
            let mut found = None;
            for outer in (0..=holders.len()).rev() {
                found = self.find(&holders[..outer], base, *last)?;
                if found.is_some() {
                    break;
                }
            }
            lineage.push(found.ok_or_else(|| (name, format!("`{name}` derives from `{base}`, which the file lacks")))?);
        }
        self.steps = steps;
        Ok(lineage)
    }

    /// What a path such as `TIMER0.CH.CONTROL` leads to from within these holders, if that is of the same kind.
    fn find(&mut self, holders: &[Element<'a>], wanted: &str, like: Element) -> Expanding<'a, Option<Path<'a>>> {
        let mut path = holders.to_vec();
        for name in wanted.split('.').map(str::trim) {
            let found = if path.is_empty() {
                let mut all = self.device.peripherals.iter().map(Element::Peripheral);
                all.find(|it| it.is_named(name)).map(|it| vec![it])
            } else {
                self.lineage(path)?.into_iter().find_map(|holder| {
                    let member = holder.last()?.head().members.iter().map(Element::of).find(|it| it.is_named(name))?;
                    Some([holder, vec![member]].concat())
                })
            };
            let Some(found) = found else { return Ok(None) };
            path = found;
        }
        let is_alike = path.last().is_some_and(|last| std::mem::discriminant(last) == std::mem::discriminant(&like));
        Ok(is_alike.then_some(path))
    }
}

/// Those of an element and of its bases, but for the ones that a nearer member of that name replaces.
fn members<'a>(lineage: &[Path<'a>]) -> Vec<Path<'a>> {
    let (mut all, mut replaced) = (Vec::new(), rustc_hash::FxHashSet::default());
    for holder in lineage {
        let own = holder.last().into_iter().flat_map(|it| it.head().members).map(Element::of);
        let kept = own.clone().filter(|member| !replaced.contains(member.head().name));
        all.extend(kept.map(|member| [&holder[..], &[member]].concat()));
        replaced.extend(own.map(|member| member.head().name));
    }
    all
}

fn signed_width(ty: svd::DataType) -> Option<u32> {
    ty.as_str().strip_prefix("int")?.strip_suffix("_t")?.parse().ok()
}

impl Part {
    /// The one at a position in its list.
    pub fn member(&self, index: &str, position: u32, stride: u32) -> Part {
        let offset = self.offset.saturating_add(u64::from(position) * u64::from(stride));
        Part { name: with_index(&self.name, index), offset, array: None, ..self.clone() }
    }
}
