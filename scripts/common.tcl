# What every stage shares. A stage runs in a project folder, which `pynq-mmul build --dry-run` writes.
source settings.tcl
source hls_settings.tcl
file mkdir logs reports

proc fail {cause} {
    puts "ERROR: $cause"
    exit 1
}

# The tools' exit status does not show that a script reached its end, so this leaves a file.
proc finish {stage} {
    close [open logs/$stage.finished w]
    exit 0
}

# Vitis HLS

proc create_hls_project {name} {
    global hls_top hls_files hls_test_bench part hls_clock_mhz
    open_project -reset $name
    set_top $hls_top
    # A fused multiply-add would round once where every other device rounds twice.
    set flags "-std=c++14 -ffp-contract=off"
    foreach file $hls_files {
        add_files $file -cflags $flags
    }
    foreach file $hls_test_bench {
        add_files -tb $file -cflags $flags
    }
    open_solution -reset -flow_target vivado solution
    set_part $part
    create_clock -period [format %.3f [expr {1000.0 / $hls_clock_mhz}]] -name default
}

proc reopen_hls_project {} {
    open_project hls
    open_solution solution
}

# Vivado

proc find_board {} {
    global board board_preset board_files
    if {$board_files ne ""} {
        set_param board.repoPaths [list $board_files]
    }
    set found [get_board_parts -quiet -latest_file_version $board_preset:*]
    if {[llength $found] == 0} {
        fail "Vivado has no board files for the [string toupper $board]. Clone Xilinx/XilinxBoardStore\
              at your release's branch, and name its boards folder with --board-files."
    }
    return [lindex $found end]
}

proc reopen_vivado_project {} {
    find_board
    open_project vivado/mmul.xpr
}

proc complete_run {run args} {
    reset_run $run
    launch_runs $run {*}$args
    catch {wait_on_run $run}
    if {[get_property PROGRESS [get_runs $run]] ne "100%"} {
        fail "$run stopped with \"[get_property STATUS [get_runs $run]]\"; see vivado/mmul.runs/$run/runme.log"
    }
}
