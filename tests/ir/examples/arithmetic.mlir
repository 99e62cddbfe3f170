!lanes = vector<4xf32>

func.func @arith(%i: i32, %l: i64, %x: index, %f: f32, %h: f16, %b: i1, %v: !lanes, %k: vector<4xi1>, %s: f8E8M0FNU) {
  %0 = arith.constant 255 : i8
  %1 = arith.constant true
  %2 = arith.constant 0x7FC00000 : f32
  %3 = arith.constant dense<[[1, -2], [3, 4]]> : vector<2x2xi32>
  %4 = arith.constant dense<[1.5, -0.0, 0xFF800000, 1.0e-06]> : !lanes
  %5 = arith.constant dense<[true, false, true, true]> : vector<4xi1>
  %6 = arith.constant {note = "a \"quoted\" %name\0A"} dense<7> : tensor<3xindex>
  %7 = arith.addi %i, %i overflow<nsw, nuw> : i32
  %8 = arith.shrui %i, %7 exact : i32
  %9:2 = arith.addui_extended %i, %8 : i32, i1
  %low, %high = arith.mulsi_extended %9#0, %i : i32
  %10 = arith.addf %f, %f downward fastmath<nnan,ninf> : f32
  %11 = arith.cmpi ult, %x, %x : index
  %12 = arith.cmpf une, %v, %v : !lanes
  %13 = arith.select %b, %v, %v : !lanes
  %14 = arith.select %12, %v, %13 : vector<4xi1>, !lanes
  %15 = arith.extui %i nneg : i32 to i64
  %16 = arith.trunci %l overflow<nuw> : i64 to i32
  %17 = arith.truncf %f toward_zero : f32 to f16
  %18 = arith.extf %h fastmath<contract> : f16 to f32
  %19 = arith.scaling_extf %h, %s : f16, f8E8M0FNU to f32
  %20 = math.fma %f, %f, %f : f32
  %21 = math.isnan %v : !lanes
  %22 = math.fpowi %f, %i : f32, i32
  %23 = math.clampf %f to [%10, %18] : f32
  %sin, %cos = math.sincos %f : f32
  %24 = complex.create %f, %f : complex<f32>
  %25 = complex.re %24 : complex<f32>
  %26 = ub.poison : !lanes
  %27 = builtin.unrealized_conversion_cast %l : i64 to index
  return
}

// -----

#pair = affine_map<(d0)[s0] -> (d0 * 4 + s0, d0 floordiv 2 - s0 mod 3)>
#positive = affine_set<(d0)[s0] : (d0 - 1 >= 0, s0 - d0 == 0)>
func.func private @declared(i32 {test.flag}, f32) -> (i32, f32)

func.func @control(%i: i32, %x: index, %f: f32, %b: i1, %m: memref<?x8xf32>, %t: tensor<8xf32>) -> i32 {
  %0 = affine.min #pair(%x)[%x]
  %1:3 = affine.delinearize_index %x into (%0, 4) : index, index, index
  %2 = affine.linearize_index disjoint [%1#0, %1#1] by (2, %x) : index
  %3 = affine.linearize_index [%1#0, %1#1] by (4) : index
  %4 = affine.for %j = 0 to %x step 2 iter_args(%sum = %f) -> (f32) {
    %element = affine.load %m[%j + 1, symbol(%x) floordiv 2] : memref<?x8xf32>
    affine.for %n = max #pair(%j)[%x] to 8 {
      affine.if #positive(%n)[%x] {
        affine.store %element, %m[%n, 0] : memref<?x8xf32>
      }
    }
    affine.yield %element : f32
  }
  %5 = scf.for unsigned %j = %i to %i step %i iter_args(%sum = %f) -> (f32) : i32 {
    %inner = scf.if %b -> (f32) {
      scf.yield %sum : f32
    } else {
      %pair:2 = func.call @declared(%j, %sum) : (i32, f32) -> (i32, f32)
      scf.yield %pair#1 : f32
    }
    scf.yield %inner : f32
  }
  %6 = scf.while (%n = %i) : (i32) -> f32 {
    scf.condition(%b) %f : f32
  } do {
  ^bb0(%carried: f32):
    scf.yield %i : i32
  }
  %7 = scf.forall (%j, %n) = (0, %x) to (8, 4) step (2, 1) shared_outs(%out = %t) -> (tensor<8xf32>) {
    %part = tensor.extract_slice %t[%j] [2] [1] : tensor<8xf32> to tensor<2xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %part into %out[%j] [2] [1] : tensor<2xf32> into tensor<8xf32>
    }
  } {mapping = [#gpu.thread<y>, #gpu.thread<x>]}
  scf.forall (%j) in (%x) {
  }
  %8 = scf.parallel (%j) = (%x) to (%x) step (%x) init (%f) -> f32 {
    scf.reduce(%f : f32) {
    ^bb0(%left: f32, %right: f32):
      scf.reduce.return %left : f32
    }
  }
  %9 = scf.index_switch %x -> i32
  case 2 {
    scf.yield %i : i32
  }
  default {
    scf.yield %i : i32
  }
  %10 = scf.execute_region -> i32 {
    scf.yield %i : i32
  }
  cf.assert %b, "it holds"
  cf.cond_br %b, ^later, ^last(%i : i32)
^uses_a_later_value:
  cf.switch %late : i32, [
    default: ^later,
    -1: ^last(%late : i32),
    7: ^later
  ]
^later:
  %late = arith.addi %i, %i : i32
  cf.br ^uses_a_later_value
^last(%result: i32):
  return %result : i32
}
