"""How many planted bugs the suite of the example target catches, of those that it could.

python -m benchmarks.target_bugs [SEED]
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.planted_bugs.planting import all_bugs
from benchmarks.planted_bugs.scoring import score
from tosa_ref import Target
from tosa_ref.conformance.generate import generate

EXAMPLE = Path(__file__).parents[1] / "examples/targets/npu.toml"

# Bugs in the target's operators that no graph of the target can show, by what their code needs.
OUT_OF_REACH = {
    "floats": """
        merged_clamps_ignore_nan clamps_of_different_nan_modes_merged narrow_float_splat_refused
        max_pool_starts_from_a_finite_value sub_of_a_tensor_from_itself_is_folded_to_zero
        mul_by_a_constant_zero_is_folded clamp_accepts_limit_nan clamp_always_propagates_nan
        clamp_to_the_finite_range_is_dropped clamp_limits_are_stored_as_fp16
        pad_value_is_stored_as_fp16 pad_reads_an_fp8_value_as_an_integer
        max_pool_of_only_nans_is_minus_infinity conv2d_accumulates_in_the_output_type""",
    "int4, int16 or int48": """
        int16_splats_multiplied_in_16_bits rescale_truncates_int48_to_int32
        table_lacks_its_last_entry conv2d_reads_packed_int4_weights_unsigned
        conv2d_of_int16_accumulates_in_int32 conv2d_of_int16_skips_the_weight_zp""",
    "EXT-DYNAMIC": """
        dynamic_shift_swapped_with_a_constant depthwise_pads_with_0_for_a_run_time_zero_point
        mul_swaps_run_time_shift_with_an_operand""",
    "more than the limits allow": """
        concats_flattened_past_the_level concat_has_room_for_32_inputs
        transpose_of_rank_6_inverts_its_perms global_avg_pool_of_int8_sums_in_int16""",
}


def main(seed="0"):
    target = Target.from_file(EXAMPLE)
    bugs = [bug for bug in all_bugs() if any(all(map(target.support, ops)) for ops in bug.needs)]
    with tempfile.TemporaryDirectory() as folder:
        generate(folder, target=target, seed=int(seed))
        count, caught = score(Path(folder), bugs)
    missed = {name for name, tests in caught.items() if not tests}
    print(f"{count:,} tests catch {len(bugs) - len(missed)} of the operators' {len(bugs)} bugs")
    for need, names in OUT_OF_REACH.items():
        print(f"  {len(missed.intersection(names.split()))} need {need}")
        missed.difference_update(names.split())
    print(f"  {len(missed)} are missed", *sorted(missed))
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
