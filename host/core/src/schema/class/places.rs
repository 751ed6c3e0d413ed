//! Flattens a shape into a list of places (positions in a JSON value), and classifies each as closed or text.

use std::collections::BTreeMap;

use super::bits::Bits;
use super::shape::{Arrays, Objects, Shape};
use super::{ClosedUpTo, REST, push_key, too_complex};
use crate::schema::BadSchema;

const MAX_PLACES: usize = 10_000;
const MAX_POINTER_BYTES: usize = 4 << 20;

/// Index 0 is the root value. Each place comes before the places nested in it.
pub(super) struct Places(pub(super) Vec<Place>);

#[derive(Default)]
pub(super) struct Place {
    /// A JSON pointer, with `*` for any array index.
    pub(super) pointer: String,
    pub(super) closes_numbers: bool,
    pub(super) closes_strings: bool,
    pub(super) items: Option<Items>,
    pub(super) members: Option<Members>,
    /// Whether this place is treated as text because the whole value would otherwise exceed its bit limit.
    pub(super) is_demoted: bool,
    /// Advice on how to make this place closed. `Some` only if it can hold text.
    pub(super) remedy: Option<String>,
    /// The bits that a scalar here can carry. Unbounded if the place can hold an array or an object.
    pub(super) capacity: f64,
    /// The most characters that it can hold.
    pub(super) longest: f64,
    /// The bits visible to a parent here once text is sealed, not counting `items` and `members`.
    visible_bits: f64,
    /// How often it can occur in one value.
    pub(super) copies: f64,
}

pub(super) struct Items {
    pub(super) leading: Vec<usize>,
    pub(super) rest: Option<usize>,
    least: f64,
    most: f64,
}

pub(super) struct Members {
    /// For each key, the index of its place and whether it is required.
    pub(super) named: BTreeMap<String, (usize, bool)>,
    pub(super) is_open: bool,
}

struct Layout {
    places: Vec<Place>,
    limits: ClosedUpTo,
    pointer_bytes: usize,
}

impl Places {
    pub(super) fn of(shape: &Shape, limits: ClosedUpTo) -> Result<Self, BadSchema> {
        let mut layout = Layout { places: Vec::new(), limits, pointer_bytes: 0 };
        layout.add(Some(shape), String::new(), 1.0)?;
        let mut places = Self(layout.places);
        places.demote_largest(limits.value);
        Ok(places)
    }

    /// The bits visible to a parent in a whole value once its text is sealed.
    pub(super) fn bits(&self) -> Bits {
        self.bits_without(|index| self.0.get(index).is_some_and(|place| place.is_demoted))
    }

    fn bits_without(&self, is_demoted: impl Fn(usize) -> bool) -> Bits {
        let mut bits = vec![Bits::ONE; self.0.len()];
        for (index, place) in self.0.iter().enumerate().rev().filter(|(at, _)| !is_demoted(*at)) {
            let all = place.bits(|inner| bits.get(inner).copied().unwrap_or(Bits::UNBOUNDED));
            bits.get_mut(index).into_iter().for_each(|slot| *slot = all);
        }
        bits.first().copied().unwrap_or(Bits::NONE)
    }

    /// Reclassifies the largest fields as text, as few as needed to bring the whole value within `limit`.
    fn demote_largest(&mut self, limit: u32) {
        let weight = |place: &Place| place.bits(|_| Bits::ONE).0.max(0.0) * place.copies;
        let mut order: Vec<_> = self.0.iter().map(weight).enumerate().collect();
        order.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        let ranks: BTreeMap<_, _> =
            order.iter().zip(0..).map(|((at, _), rank)| (*at, rank)).collect();
        let is_among = |count: usize, index| ranks.get(&index).is_none_or(|rank| *rank < count);
        let count = Vec::from_iter(0..order.len()).partition_point(|count| {
            !self.bits_without(|index| is_among(*count, index)).is_within(limit)
        });
        for (_, place) in self.0.iter_mut().enumerate().filter(|(at, _)| is_among(count, *at)) {
            place.is_demoted = true;
            place.remedy.get_or_insert_with(|| {
                format!("the whole value passes {limit} bits; narrow it, or raise `value_bits`")
            });
        }
    }
}

impl Place {
    fn bits(&self, inner: impl Fn(usize) -> Bits) -> Bits {
        let items = self.items.as_ref().map_or(Bits::NONE, |items| items.bits(&inner));
        let members = self.members.as_ref().map_or(Bits::NONE, |members| members.bits(&inner));
        Bits(self.visible_bits).or(items).or(members)
    }
}

impl Items {
    fn bits(&self, inner: impl Fn(usize) -> Bits) -> Bits {
        let (mut shorter, mut start, mut length) = (Bits::NONE, Bits::ONE, 0.0);
        for place in &self.leading {
            shorter = shorter.or(start.and(Bits::one_if(length >= self.least)));
            (start, length) = (start.and(inner(*place)), length + 1.0);
        }
        let rest = self.rest.map_or(Bits::NONE, inner);
        shorter.or(start.and(rest.repeated((self.least - length).max(0.0), self.most - length)))
    }
}

impl Members {
    /// Keys that the schema does not name are sealed into one handle, so they reveal only whether
    /// it is present.
    fn bits(&self, inner: impl Fn(usize) -> Bits) -> Bits {
        let member =
            |(place, is_required): &(usize, bool)| inner(*place).or(Bits::one_if(!is_required));
        self.named.values().map(member).fold(Bits::ONE.or(Bits::one_if(self.is_open)), Bits::and)
    }
}

impl Layout {
    fn add(
        &mut self,
        shape: Option<&Shape>,
        pointer: String,
        copies: f64,
    ) -> Result<usize, BadSchema> {
        let (index, anything) = (self.places.len(), Shape::ANYTHING);
        self.pointer_bytes = self.pointer_bytes.saturating_add(pointer.len());
        if index == MAX_PLACES {
            return Err(too_complex(MAX_PLACES, "fields"));
        }
        if self.pointer_bytes > MAX_POINTER_BYTES {
            return Err(too_complex(MAX_POINTER_BYTES, "bytes in the paths of its fields"));
        }
        self.places.push(Place::default());
        let shape = shape.unwrap_or(&anything);
        let bounded = shape.arrays.as_ref().filter(|arrays| arrays.most.is_finite());
        let items = bounded.map(|arrays| self.items(arrays, &pointer, copies)).transpose()?;
        let listed = shape.objects.as_ref().filter(|it| !it.is_open || !it.named.is_empty());
        let members = listed.map(|objects| self.members(objects, &pointer, copies)).transpose()?;
        let place = Place { pointer, items, members, copies, ..Place::default() };
        let place = self.classify(place, shape);
        self.places.get_mut(index).into_iter().zip([place]).for_each(|(slot, place)| *slot = place);
        Ok(index)
    }

    fn items(&mut self, arrays: &Arrays, pointer: &str, copies: f64) -> Result<Items, BadSchema> {
        let Arrays { least, most, .. } = *arrays;
        let mut leading = Vec::new();
        for (index, item) in arrays.leading.iter().enumerate().take(most as usize) {
            leading.push(self.add(item.as_deref(), format!("{pointer}/{index}"), copies)?);
        }
        let more = most - leading.len() as f64;
        let rest = (more > 0.0).then(|| {
            self.add(arrays.rest.as_deref(), format!("{pointer}/*"), (copies * more).min(1e30))
        });
        Ok(Items { leading, rest: rest.transpose()?, least, most })
    }

    fn members(
        &mut self,
        objects: &Objects,
        pointer: &str,
        copies: f64,
    ) -> Result<Members, BadSchema> {
        let mut named = BTreeMap::new();
        for (key, member) in &objects.named {
            let mut pointer = pointer.to_owned();
            push_key(&mut pointer, key);
            // The value under the `REST` key is always sealed.
            let member = member.as_deref().filter(|_| **key != *REST);
            let place = self.add(member, pointer, copies)?;
            named.insert(key.to_string(), (place, objects.required.contains(key)));
        }
        Ok(Members { named, is_open: objects.is_open })
    }

    fn classify(&self, place: Place, shape: &Shape) -> Place {
        let (numbers, strings, limit) = (shape.numbers.count(), shape.strings, self.limits.string);
        let (closes_numbers, closes_strings) =
            (numbers != Bits::UNBOUNDED, strings.is_within(limit));
        let has_long_arrays = shape.arrays.is_some() && place.items.is_none();
        let has_free_keys = shape.objects.is_some() && place.members.is_none();
        let remedy = match () {
            () if !closes_numbers && has_long_arrays => Some("give it one `type`, and bounds".to_owned()),
            () if strings == Bits::UNBOUNDED => Some(
                "give it an `enum`, the format `date`, or a `pattern` from ^ to $ of bounded length".to_owned(),
            ),
            () if !closes_strings => {
                Some(format!("a string is closed up to {limit} bits; narrow it, or raise `string_bits`"))
            }
            () if !closes_numbers => Some("give it a `minimum` and a `maximum`".to_owned()),
            () if has_long_arrays => Some("give it `maxItems`, and close its items".to_owned()),
            () if has_free_keys => Some("list its `properties`".to_owned()),
            () => None,
        };
        let plain = shape.booleans.into_iter().chain([shape.null]).map(Bits::one_if);
        let plain = plain.fold(Bits::NONE, Bits::or);
        let visible_bits = [
            numbers.and(Bits::one_if(closes_numbers)),
            strings.and(Bits::one_if(closes_strings)),
            // One more visible value each for a handle, an empty array and an empty object.
            Bits::one_if(remedy.is_some()),
            Bits::one_if(has_long_arrays),
            Bits::one_if(has_free_keys),
        ];
        let is_scalar = shape.arrays.is_none() && shape.objects.is_none();
        Place {
            closes_numbers,
            closes_strings,
            remedy: remedy
                .map(|usual| shape.ignored_because.as_deref().map_or(usual, str::to_owned)),
            capacity: if is_scalar { plain.or(numbers).or(strings) } else { Bits::UNBOUNDED }.0,
            longest: if is_scalar && closes_numbers { shape.longest } else { f64::INFINITY },
            visible_bits: visible_bits.into_iter().fold(plain, Bits::or).0,
            ..place
        }
    }
}
