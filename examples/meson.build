subdir('common')
subdir('weirctl')
subdir('alarm_storm')
subdir('uplink')
