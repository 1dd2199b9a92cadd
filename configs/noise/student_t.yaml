# Student's t with 5 degrees of freedom.
defaults: [gaussian, _self_]
family: student_t
