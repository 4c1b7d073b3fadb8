! Writes a tensor's raw bytes to standard output.
!
!   gfortran main.f90 $(pkg-config --libs tensorwell) -o example
!   ./example 'float32[1000,64] normal seed=42' 10:20,:8 | sha256sum
!
! A tensor is row-major, so one of shape [1000,64] fills an array declared as x(64, 1000).
program example
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  implicit none

  interface
    type(c_ptr) function tw_open(recipe, slice, tensor) bind(c)
      import
      character(kind=c_char), intent(in) :: recipe(*), slice(*)
      type(c_ptr), intent(out) :: tensor
    end function

    type(c_ptr) function tw_read(tensor, first_element, values, byte_count) bind(c)
      import
      type(c_ptr), value :: tensor
      integer(c_int64_t), value :: first_element
      type(*) :: values(*)
      integer(c_size_t), value :: byte_count
    end function

    integer(c_int64_t) function tw_byte_size(tensor) bind(c)
      import
      type(c_ptr), value :: tensor
    end function

    subroutine tw_close(tensor) bind(c)
      import
      type(c_ptr), value :: tensor
    end subroutine

    type(c_ptr) function tw_error_message(error) bind(c)
      import
      type(c_ptr), value :: error
    end function

    integer(c_size_t) function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
    end function
  end interface

  type(c_ptr) :: tensor
  integer(c_int8_t), allocatable :: bytes(:)
  integer :: output

  call check(tw_open(argument(1), argument(2), tensor))
  allocate (bytes(tw_byte_size(tensor)))
  call check(tw_read(tensor, 0_c_int64_t, bytes, size(bytes, kind=c_size_t)))
  call tw_close(tensor)

  open (newunit=output, file='/dev/stdout', access='stream', action='write')
  write (output) bytes
  close (output)

contains

  ! As C wants it. An argument that was left out is empty, and an empty slice takes everything.
  function argument(number) result(text)
    integer, intent(in) :: number
    character(:, kind=c_char), allocatable :: text
    integer :: length

    call get_command_argument(number, length=length)
    allocate (character(length, kind=c_char) :: text)
    call get_command_argument(number, text)
    text = text//c_null_char
  end function

  subroutine check(error)
    type(c_ptr), intent(in) :: error
    character(kind=c_char), pointer :: message(:)

    if (.not. c_associated(error)) return
    call c_f_pointer(tw_error_message(error), message, [strlen(tw_error_message(error))])
    write (error_unit, '(*(a))') message
    stop 1
  end subroutine
end program
