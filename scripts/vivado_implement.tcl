# Places and routes. A design that misses its clock or its power budget still reaches the folder `overlay`,
# with the clock that it may run at in its .hwh.
source scripts/common.tcl
source design_settings.tcl

set handoff_file vivado/mmul.gen/sources_1/bd/system/hw_handoff/system.hwh
set run_bitfile vivado/mmul.runs/impl_1/system_wrapper.bit
set mended_bitfile vivado/hold_mended.bit
set max_divisor 63

proc read_file {path} {
    set file [open $path rb]
    set text [read $file]
    close $file
    return $text
}

proc write_file {path text} {
    set file [open $path wb]
    puts -nonewline $file $text
    close $file
}

# Slack. Vivado writes a bitstream whatever it is.

proc worst_path {check} {
    set path [get_timing_paths -$check -max_paths 1 -nworst 1]
    if {[llength $path] == 0 || ![string is double -strict [get_property SLACK $path]]} {
        fail "no path has a $check check, so the design has no clock; see reports/timing.rpt"
    }
    return $path
}

proc describe_miss {check path} {
    return "negative $check slack of [get_property SLACK $path] ns at [get_property ENDPOINT_PIN $path]"
}

proc meets_hold {} {
    report_timing_summary -max_paths 10 -file reports/timing.rpt
    return [expr {[get_property SLACK [worst_path hold]] >= 0}]
}

# Hold. No clock cures a violation, so Vivado tries again.

# Adds delays to the short paths of the open design, and routes them. Returns whether that was enough.
proc mend_hold {} {
    puts "Hold: [describe_miss hold [worst_path hold]]. Vivado adds delays to the short paths"
    if {[catch {phys_opt_design -directive ExploreWithAggressiveHoldFix; route_design} cause]} {
        puts "Hold: that failed ([lindex [split $cause \n] 0])"
        return 0
    }
    return [meets_hold]
}

# Leaves the routed design open. Returns its bitstream, or nothing if it violates hold.
proc place_and_route {} {
    global run_bitfile mended_bitfile
    complete_run impl_1 -to_step write_bitstream
    open_run impl_1
    if {[meets_hold]} {
        return $run_bitfile
    }
    if {[mend_hold]} {
        write_bitstream -force $mended_bitfile
        return $mended_bitfile
    }
    return ""
}

proc implement {} {
    set run [get_runs impl_1]
    set_property strategy Performance_ExplorePostRoutePhysOpt $run
    set_property STEPS.PLACE_DESIGN.ARGS.DIRECTIVE Explore $run
    set_property STEPS.PHYS_OPT_DESIGN.ARGS.DIRECTIVE Explore $run
    set bitfile [place_and_route]
    if {$bitfile eq ""} {
        puts "Hold: Vivado places the design again, spread out, and adds delays before it routes"
        close_design
        set_property STEPS.PLACE_DESIGN.ARGS.DIRECTIVE AltSpreadLogic_medium $run
        set_property STEPS.PHYS_OPT_DESIGN.ARGS.DIRECTIVE ExploreWithAggressiveHoldFix $run
        set bitfile [place_and_route]
    }
    if {$bitfile eq ""} {
        fail "[describe_miss hold [worst_path hold]], after two placements. No clock can cure it; see reports/timing.rpt"
    }
    return $bitfile
}

# Setup and power. Each gives a stretch: how many times longer the clock's period must be.

# Paths between two clocks have a requirement of their own, so each pair is looked at.
proc setup_stretch {} {
    set stretch 1.0
    set fabric_clocks [get_property NAME [get_clocks -include_generated_clocks clk_pl_0]]
    set all_clocks [get_property NAME [get_clocks]]
    foreach from $all_clocks {
        foreach to $all_clocks {
            set path [get_timing_paths -quiet -setup -from [get_clocks $from] -to [get_clocks $to] \
                -slack_lesser_than 0 -max_paths 1 -nworst 1]
            if {[llength $path] == 0} {
                continue
            }
            if {$from in $fabric_clocks && $to in $fabric_clocks} {
                set stretch [expr {max($stretch, 1 - [get_property SLACK $path] / [get_property REQUIREMENT $path])}]
            } else {
                judge_miss_on_fixed_clock $path
            }
        }
    }
    return $stretch
}

# A cell's pin has a slash in its name, and a pin of the chip has none.
proc judge_miss_on_fixed_clock {path} {
    if {[string match */* [get_property STARTPOINT_PIN $path]] && [string match */* [get_property ENDPOINT_PIN $path]]} {
        fail "[describe_miss setup $path], on a clock that cannot be lowered; see reports/timing.rpt"
    }
    puts "CRITICAL WARNING: [describe_miss setup $path], at an Ethernet pin. That link may damage frames,\
          which are then sent again."
}

# The number in the first row of the report's tables that has this label, or nothing.
proc watts_in {report label} {
    set row [string map {( \\( ) \\)} $label]
    return [lindex [regexp -inline -line "^\\|\\s*$row\\s*\\|\\s*(\\d+\\.\\d+)" $report] 1]
}

# Only the fabric's dynamic power falls with its clock. The processor's and the static power stay.
proc power_stretch {} {
    global clock_mhz power_budget_watts
    set report ""
    catch {report_power -file reports/power.rpt; set report [read_file reports/power.rpt]}
    set total [watts_in $report "Total On-Chip Power (W)"]
    set dynamic [watts_in $report "Dynamic (W)"]
    set processor [watts_in $report PS8]
    if {$total eq "" || $dynamic eq ""} {
        puts "CRITICAL WARNING: reports/power.rpt gives no estimate, so the design's power was not checked"
        return 1.0
    }
    puts "Power: Vivado estimates [format %.1f $total] W on the chip at [format %.4g $clock_mhz] MHz; see reports/power.rpt"
    if {$power_budget_watts eq "" || $total <= $power_budget_watts} {
        return 1.0
    }
    set fabric [expr {$processor eq "" ? $dynamic : $dynamic - $processor}]
    set allowed [expr {$power_budget_watts - ($total - $fabric)}]
    if {$allowed <= 0} {
        fail "no clock brings the design within the board's $power_budget_watts W; see reports/power.rpt"
    }
    return [expr {$fabric / $allowed}]
}

# The .hwh

proc clock_parameter {name} {
    return "(NAME=\"PSU__CRL_APB__PL0_REF_CTRL__$name\" VALUE=\")(\[^\"\]*)"
}

# Lowers the clock in the .hwh's text. Its divisors change too, so that even a plain pynq.Overlay obeys.
# Returns the text, the design's limit, and the fastest clock below that which the board can make.
proc slow_down {handoff stretch} {
    global clock_mhz max_divisor
    foreach name {ACT_FREQMHZ DIVISOR0 DIVISOR1} {
        regexp [clock_parameter $name] $handoff - - built($name)
    }
    set first [expr {int(ceil($built(DIVISOR0) * $stretch))}]
    set second $built(DIVISOR1)
    if {$first > $max_divisor} {
        set first [expr {($first + 1) / 2}]
        set second [expr {2 * $second}]
    }
    set slowdown [expr {double($first * $second) / ($built(DIVISOR0) * $built(DIVISOR1))}]
    foreach {name value} [list ACT_FREQMHZ [expr {$built(ACT_FREQMHZ) / $slowdown}] DIVISOR0 $first DIVISOR1 $second] {
        regsub [clock_parameter $name] $handoff "\\1$value" handoff
    }
    set limit [format %.1f [expr {floor(10 * $clock_mhz / $stretch) / 10}]]
    regsub {<SYSTEMINFO } $handoff "&MAX_CLOCK_MHZ=\"$limit\" " handoff
    return [list $handoff $limit [format %.4g [expr {$clock_mhz / $slowdown}]]]
}

proc final_handoff {} {
    global handoff_file clock_mhz min_clock_mhz power_budget_watts
    set handoff [read_file $handoff_file]
    set for_setup [setup_stretch]
    set for_power [power_stretch]
    if {$for_setup <= 1 && $for_power <= 1} {
        return $handoff
    }
    lassign [slow_down $handoff [expr {max($for_setup, $for_power)}]] handoff limit runs
    if {$for_setup >= $for_power} {
        set news "Timing: the design misses [format %.4g $clock_mhz] MHz and meets $limit MHz"
        set bound "meets only $limit MHz"
        set report reports/timing.rpt
    } else {
        set news "Power: that is over the board's $power_budget_watts W, which allows $limit MHz"
        set bound "stays within $power_budget_watts W only up to $limit MHz"
        set report reports/power.rpt
    }
    if {$runs < $min_clock_mhz} {
        fail "the design $bound, and cannot run below $min_clock_mhz MHz; see $report"
    }
    puts "$news. It will run at $runs MHz, the fastest that the board can make below that; see $report"
    return $handoff
}

file delete -force overlay reports/power.rpt
reopen_vivado_project
set bitfile [implement]
report_utilization -file reports/utilization.rpt
foreach check {setup hold} {
    puts "Worst $check slack: [get_property SLACK [worst_path $check]] ns"
}
set handoff [final_handoff]

file mkdir overlay
file copy $bitfile overlay/$overlay_name.bit
write_file overlay/$overlay_name.hwh $handoff
finish vivado_implement
