//! The misuses that the types forbid. Each is one line added to a program that compiles.

macro_rules! after_set_up {
    ($($name:ident $fence:literal $line:literal)*) => {$(
        #[doc = concat!("```", $fence, "
use backend_api::{ArgArray, prelude::*};
let cpu = backend_cpu::Cpu::new();
let stream = cpu.default_stream();
let mut host = vec![1.0_f32; 4];
let mut x = stream.upload(&host, [4])?;
let mut scratch = Scratch::new(stream, 4096)?;
let mut pinned = stream.pinned::<f32>(4)?;
", $line, "
Ok::<(), Error>(())
```")]
        mod $name {}
    )*};
}

after_set_up! {
    the_set_up_compiles "" "x.select_in(stream, Predicate::Nonzero, &mut scratch)?.argwhere::<i64>(stream)?;"
    a_view_cannot_outlive_its_tensor "compile_fail,E0505" "let view = x.view(); drop(x); view.len();"
    a_view_cannot_outlive_its_slice "compile_fail,E0505" "let view = cpu.view(&host, [4])?; drop(host); view.len();"
    an_output_cannot_be_an_input "compile_fail,E0502" "x.tile_into(stream, [1], &mut x)?;"
    a_shared_view_cannot_be_written "compile_fail,E0277" "stream.upload_into(&host, &mut x.view())?;"
    an_exclusive_view_cannot_broadcast "compile_fail,E0599" "x.view_mut().broadcast([2, 4])?;"
    a_selection_holds_its_scratch_alone "compile_fail,E0499"
        "let [a, b] = [(); 2].map(|()| Predicate::Nonzero); let held = x.select_in(stream, a, &mut scratch)?; x.select_in(stream, b, &mut scratch)?; held.count()?;"
    a_buffer_in_flight_cannot_be_touched "compile_fail,E0382" "let _copy = stream.upload_async(pinned, [4])?; pinned[0] = 1.0;"
    an_index_cannot_be_a_float "compile_fail,E0277" "x.argwhere::<f32>(stream)?;"
    integers_have_no_gradient "compile_fail,E0277" "stream.zeros::<i32>([4])?.tile_grad(stream, [2])?;"
    a_scalar_has_the_elements_type "compile_fail,E0308" "x.select(stream, Predicate::gt(1_i32))?;"
    a_stream_is_of_one_backend "compile_fail,E0308" "fn mix<A: Tile<f32>, B: Tile<f32>>(x: Tensor<f32, A>, stream: &StreamHandle<B>) { x.tile(stream, [2]); }"
    an_argument_array_cannot_be_set_later "compile_fail,E0616" "ArgArray::<u64, _>::new(stream, &[1])?.param.len = 2;"
    an_argument_array_holds_plain_values "compile_fail,E0599" "ArgArray::<&str, _>::new(stream, &[\"borrowed\"])?;"
    a_launch_is_unsafe "compile_fail,E0133" "stream.launch([], [], |_| Ok(()))?;"
}
