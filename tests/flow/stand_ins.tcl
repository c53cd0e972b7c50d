# Stands in for Vivado and Vitis HLS: tclsh stand_ins.tcl TOOL ARGUMENT... SCRIPT
#
# Each call goes on a line of $STAND_IN/calls. The files that the tools would make are copied from $STAND_IN,
# or from its folder rtl if the project's name ends so. A test changes an answer below in $STAND_IN/answers.tcl.
namespace eval stand_in {
    variable home $::env(STAND_IN)
    variable answer
    array set answer {
        version 2024.1
        get_ipdefs xilinx.com:ip:xlslice:1.0
        parts *
        boards *
        PROGRESS 100%
        STATUS {place_design ERROR}
        setup 0.125
        hold 0.01
        routes_to_meet_hold 99
        unplaceable_form {}
        ENDPOINT_PIN system_i/mmul/sum_reg/D
        STARTPOINT_PIN system_i/mmul/term_reg/C
        REQUIREMENT 4.000
        clocks {clk_pl_0 phy0_rx_clk}
        fabric_clocks clk_pl_0
        slow_clocks {clk_pl_0 clk_pl_0}
        failing {}
        quitting {}
        warning {}
        hls_log {}
    }
    if {[file exists $home/answers.tcl]} {source $home/answers.tcl}

    proc record {words} {
        variable home
        set calls [open $home/calls a]
        fconfigure $calls -encoding utf-8
        puts $calls [string map {\n " "} [join $words \t]]
        close $calls
    }

    proc make {path {fixture empty}} {
        variable home
        file mkdir [file dirname $path]
        if {[string match *rtl [pwd]] && [file exists $home/rtl/$fixture]} {set fixture rtl/$fixture}
        file copy -force $home/$fixture $path
    }

    proc route {} {
        variable answer
        if {[incr answer(routes_to_meet_hold) -1] == 0} {set answer(hold) 0.004}
    }

    proc need {args} {
        foreach path $args {
            if {![file exists $path]} {error "ERROR: $path does not exist"}
        }
    }

    # Defines a command that takes only the given options, as AMD's references list them.
    proc command {name options {body {}}} {
        proc $name args "variable answer; $body"
        interp alias {} ::$name {} stand_in::call $name $options
    }

    proc call {name options args} {
        variable answer
        foreach word $args {
            if {[regexp {^-[A-Za-z_]+$} $word] && $word ni $options} {error "ERROR: $name has no option $word"}
        }
        record [list $name {*}$args]
        if {$name in $answer(failing)} {error "ERROR: \[Stand-in 1-1\] $name failed"}
        if {$name in $answer(quitting)} {exit 0}
        if {$name in $answer(warning)} {puts "CRITICAL WARNING: \[Stand-in 1-2\] $name is uneasy"}
        stand_in::$name {*}$args
    }

    proc hls_commands {} {
        command open_project -reset {
            if {"-reset" in $args} {file delete -force [lindex $args end]} else {need $args}
        }
        command add_files {-tb -cflags} {need [lindex $args end-2]}
        command set_top {}
        command open_solution {-reset -flow_target}
        command set_part {}
        command create_clock {-period -name}
        command csim_design -O
        command cosim_design -rtl
        command csynth_design {} {
            puts $answer(hls_log)
            make hls/solution/syn/report/csynth.xml csynth.xml
            make hls/solution/syn/report/csynth.rpt
        }
        command export_design {-format -rtl -vendor -library -version} {make hls/solution/impl/ip/component.xml}
    }

    proc vivado_commands {} {
        foreach query {get_bd_cells get_bd_pins get_bd_intf_pins get_bd_ports get_bd_addr_spaces get_files get_runs} {
            proc ::$query {name} {return $name}
        }
        proc ::get_bd_addr_segs {name} {
            if {![string match {*\*} $name]} {return $name}
            set port [string trimright $name *]
            return [list ${port}DDR_HIGH ${port}DDR_LOW ${port}LPS_OCM ${port}QSPI]
        }
        command version -short {return $answer(version)}
        command get_parts -quiet {lsearch -inline [lrange $args end end] $answer(parts)}
        command get_ipdefs -quiet {return $answer(get_ipdefs)}
        command get_board_parts {-quiet -latest_file_version} {
            lsearch -inline [string map {* 1.1} [lindex $args end]] $answer(boards)
        }
        command get_clocks -include_generated_clocks {
            expr {[llength $args] == 1 ? $args : $answer([expr {[llength $args] ? "fabric_clocks" : "clocks"}])}
        }
        # Only paths from one of the two slow clocks to the other can miss.
        command get_timing_paths {-quiet -setup -hold -from -to -slack_lesser_than -max_paths -nworst} {
            if {"-from" ni $args} {return [string trimleft [lindex $args 0] -]}
            if {$answer(setup) < 0 && [list [lindex $args 3] [lindex $args 5]] eq $answer(slow_clocks)} {return setup}
        }
        command get_property {} {
            lassign $args property object
            if {$property eq "NAME"} {return $object}
            return $answer([expr {$property eq "SLACK" ? $object : $property}])
        }
        command create_project {-force -part} {
            file delete -force vivado
            make vivado/mmul.xpr
        }
        command open_project {} {need $args}
        command add_files {-norecurse -fileset} {need {*}[lindex $args end]}
        command generate_target {} {make vivado/mmul.gen/sources_1/bd/system/hw_handoff/system.hwh mmul.hwh}
        command make_wrapper {-files -top} {
            make vivado/system_wrapper.v
            return vivado/system_wrapper.v
        }
        command launch_runs -to_step {
            if {"write_bitstream" ni $args} return
            if {$::form eq $answer(unplaceable_form)} {set answer(PROGRESS) 40%}
            route
            make vivado/mmul.runs/impl_1/system_wrapper.bit mmul.bit
        }
        command phys_opt_design -directive
        command route_design {} route
        command write_bitstream -force {make [lindex $args end] mended.bit}
        command report_power -file {make [lindex $args end] power.rpt}
        command report_utilization -file {make [lindex $args end] utilization.rpt}
        command report_timing_summary {-max_paths -file} {make [lindex $args end]}
        command set_property -dict
        command update_compile_order -fileset
        command create_bd_cell {-type -vlnv -reference}
        command create_bd_port {-dir -from -to}
        command apply_bd_automation {-rule -config}
        command assign_bd_address {-offset -range -force -target_address_space}
        command exclude_bd_addr_seg -target_address_space
        foreach name {
            set_param current_project current_fileset close_project update_ip_catalog create_bd_design
            connect_bd_net connect_bd_intf_net validate_bd_design save_bd_design reset_run wait_on_run open_run
            close_design
        } {
            command $name {}
        }
    }

    record [list run {*}$::argv]
    if {[lindex $::argv 0] eq "vivado"} {vivado_commands} else {hls_commands}
}

source [lindex $argv end]
