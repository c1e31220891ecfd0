//! From a spec's fields to a recipe, refusing those that cannot work.

use std::sync::Arc;

use super::packing::Packing;
use super::reader::{PARTNER_NEEDS_NUMBERS, Reader};
use super::shared::Sharing;
use super::{FieldReader, Mixing, Recipe, in_field};
use crate::spec::{FieldKind, Spec, ensure};
use crate::{Error, FieldShape, Result};

/// No host has the memory for more values, and sizes below this cannot overflow.
const MAX_BATCH_VALUES: usize = 1 << 46;

impl Recipe {
    /// Validates the spec and infers the batch's shapes, without touching any data.
    pub(crate) fn new(spec: &Spec) -> Result<Self> {
        spec.check()?;
        let Some(buckets) = &spec.aspect_buckets else { return Self::of_one_size(spec) };
        let specs = buckets.specs(spec).map_err(|error| error.at("aspect_buckets"))?;
        let mut recipes = specs.iter().map(Self::of_one_size).collect::<Result<Vec<_>>>()?;
        let first = recipes.remove(0);
        Ok(Self { later_buckets: recipes, ..first })
    }

    fn of_one_size(spec: &Spec) -> Result<Self> {
        let mut recipe = Self::default();
        recipe.add_followers(spec, None)?;
        if let Some((name, field)) =
            spec.fields.iter().find(|(name, _)| recipe.fields.iter().all(|f| f.name != **name))
        {
            let leader = field.0.follows().unwrap_or_default();
            let cause = match field.0 {
                FieldKind::MixPartner(_) => PARTNER_NEEDS_NUMBERS.into(),
                FieldKind::TokenMask(_) => {
                    format!("it follows {leader:?}, which is no field's name")
                }
                _ => format!(
                    "it follows {leader:?}, which is not the name of an image or of boxes on one"
                ),
            };
            return Err(in_field(name, Error::spec(cause)));
        }
        recipe.check_guides()?;
        recipe.sharings = Sharing::among(&recipe.fields);
        recipe.most_records =
            recipe.pixel_fields().map(|it| it.chain.most_records()).fold(1, usize::max);
        // Outputs keep the spec's order, whatever the order of reading.
        recipe.shapes.sort_by_key(|shape| spec.fields.get_index_of(shape.name()));
        for field in &mut recipe.fields {
            let tensor = recipe.shapes.iter().position(|shape| shape.name() == field.name);
            field.output = tensor.unwrap_or(field.output);
        }
        let packing =
            spec.pack.as_ref().map(|it| Packing::new(it, &recipe.fields, &mut recipe.shapes));
        recipe.packing = packing.transpose().map_err(|error| error.at("pack"))?;
        let needs_mix =
            |it: &&FieldReader| matches!(it.reader, Reader::MixPartner { .. } | Reader::MixWeight);
        if let (None, Some(field)) = (spec.mix, recipe.fields.iter().find(needs_mix)) {
            let cause = "the pipeline has no mix; set one, or remove the field";
            return Err(in_field(&field.name, Error::spec(cause)));
        }
        let mixing = spec.mix.map(|mix| Mixing::new(mix, &recipe.fields, &recipe.shapes));
        recipe.mixing = mixing.transpose().map_err(|error| error.at("mix"))?;
        ensure(
            spec.batch_size.is_multiple_of(recipe.group_size()),
            format_args!(
                "batch_size must be a multiple of the mix's group_size, {}",
                recipe.group_size()
            ),
        )?;
        Ok(recipe)
    }

    /// Adds the fields that follow the one at `leader`, or none, each with its own followers.
    fn add_followers(&mut self, spec: &Spec, leader: Option<usize>) -> Result<()> {
        for (name, field) in &spec.fields {
            if field.0.follows() != leader.map(|leader| self.fields[leader].name.as_str()) {
                continue;
            }
            let checked = ensure(
                name != "valid",
                "this name is taken by the flags that mark padding; choose another",
            )
            .and_then(|()| {
                Reader::new(
                    &field.0,
                    leader.map(|leader| &self.fields[leader].reader),
                    (&spec.limits, self.text_fields().count()),
                )
            })
            .and_then(|(reader, dtype, each)| {
                let inherited = leader.and_then(|leader| self.fields[leader].views);
                let views = reader.pixels().map_or(inherited, |field| field.views);
                let shape: Vec<_> = views.into_iter().chain(each).collect();
                check_shape(&[&[spec.batch_size], &shape[..]].concat())?;
                Ok((reader, dtype, shape, views))
            });
            let (reader, dtype, shape, views) = checked.map_err(|error| in_field(name, error))?;
            if let (Reader::Boxes(boxes), Some(leader)) = (&reader, leader) {
                self.fields[leader].reader.offer_guide(boxes);
            }
            for decoding in reader.decodings().iter().filter(|it| !it.may_reduce) {
                if self.cached_decodings.iter().all(|other| **other != *decoding) {
                    self.cached_decodings.push(Arc::new(decoding.clone()));
                }
            }
            self.fields.push(FieldReader {
                name: name.clone(),
                reader,
                output: self.strings.len(),
                is_follower: leader.is_some(),
                views,
            });
            match dtype {
                Some(dtype) => self.shapes.push(FieldShape::new(
                    name,
                    dtype,
                    [vec![spec.batch_size], shape].concat(),
                )),
                None => self.strings.push((name.clone(), shape.iter().product())),
            }
            self.add_followers(spec, Some(self.fields.len() - 1))?;
        }
        Ok(())
    }

    /// Refuses an op that is about boxes on an image that has none.
    fn check_guides(&self) -> Result<()> {
        for FieldReader { name, reader, .. } in &self.fields {
            let unguided = reader.pixels().filter(|field| field.guide.is_none());
            if let Some(op) = unguided.and_then(|field| field.chain.needs().boxes) {
                let other = if op == "MixUp" { ", or use the pipeline's mix" } else { "" };
                let cause =
                    format!("{op} is for images with boxes; add Boxes that follow it{other}");
                return Err(in_field(name, Error::spec(cause)));
            }
        }
        Ok(())
    }
}

pub(super) fn check_shape(shape: &[usize]) -> Result<()> {
    ensure(!shape.contains(&0), "every axis of a shape must be at least 1")?;
    let values = shape.iter().try_fold(1usize, |values, &axis| values.checked_mul(axis));
    ensure(
        values.is_some_and(|values| values <= MAX_BATCH_VALUES),
        format_args!("the shape {shape:?} fits in no memory; lower batch_size or the shape"),
    )
}
