func.func @linalg(%f: f32, %a: tensor<4x8xf16>, %b: tensor<8x4xf16>, %c: tensor<4x4xf32>, %row: tensor<4xf32>,
                  %i: tensor<4x4xi8>, %o: tensor<4x4xi32>, %tiles: tensor<2x2x2x2xf32>) {
  %0 = linalg.fill ins(%f : f32) outs(%c : tensor<4x4xf32>) -> tensor<4x4xf32>
  %1 = linalg.matmul ins(%a, %b : tensor<4x8xf16>, tensor<8x4xf16>) outs(%0 : tensor<4x4xf32>) -> tensor<4x4xf32>
  %2 = linalg.matmul {cast = #linalg.type_fn<cast_unsigned>} ins(%i, %i : tensor<4x4xi8>, tensor<4x4xi8>) outs(%o : tensor<4x4xi32>) -> tensor<4x4xi32>
  %3 = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %a : tensor<4x8xf16>, tensor<4x8xf16>) outs(%0 : tensor<4x4xf32>) -> tensor<4x4xf32>
  %4 = linalg.contract indexing_maps = [affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (k)>, affine_map<(m, k) -> (m)>]
      ins(%c, %row : tensor<4x4xf32>, tensor<4xf32>) outs(%row : tensor<4xf32>) -> tensor<4xf32>
  %5 = linalg.elementwise <reciprocal> ins(%c : tensor<4x4xf32>) outs(%c : tensor<4x4xf32>) -> tensor<4x4xf32>
  %6 = linalg.elementwise <max_signed> ins(%o, %2 : tensor<4x4xi32>, tensor<4x4xi32>) outs(%o : tensor<4x4xi32>) -> tensor<4x4xi32>
  %7 = linalg.copy ins(%i : tensor<4x4xi8>) outs(%c : tensor<4x4xf32>) -> tensor<4x4xf32>
  %8 = linalg.transpose ins(%a : tensor<4x8xf16>) outs(%b : tensor<8x4xf16>) permutation = [1, 0]
  %9 = linalg.broadcast ins(%row : tensor<4xf32>) outs(%c : tensor<4x4xf32>) dimensions = [0]
  %10 = linalg.reduce { arith.subf } ins(%c : tensor<4x4xf32>) outs(%row : tensor<4xf32>) dimensions = [1]
  %11 = linalg.map { arith.subf } ins(%c, %1 : tensor<4x4xf32>, tensor<4x4xf32>) outs(%c : tensor<4x4xf32>)
  %12 = linalg.softmax dimension(1) ins(%c : tensor<4x4xf32>) outs(%c : tensor<4x4xf32>) -> tensor<4x4xf32>
  %13 = linalg.pack %c padding_value(%f : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [2, 2] into %tiles : tensor<4x4xf32> -> tensor<2x2x2x2xf32>
  %14 = linalg.unpack %13 inner_dims_pos = [0, 1] inner_tiles = [2, 2] into %c : tensor<2x2x2x2xf32> -> tensor<4x4xf32>
  %15 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%c : tensor<4x4xf32>) outs(%row : tensor<4xf32>) attrs = {lowering_config = #iree_gpu.derived_thread_config} {
  ^bb0(%in: f32, %out: f32):
    %column = linalg.index 1 : index
    linalg.yield %in : f32
  } -> tensor<4xf32>
  %16:2 = iree_linalg_ext.scan dimension(1) inclusive(true) ins(%c : tensor<4x4xf32>) outs(%c, %row : tensor<4x4xf32>, tensor<4xf32>) {
  ^bb0(%left: f32, %right: f32):
    iree_linalg_ext.yield %left : f32
  } -> tensor<4x4xf32>, tensor<4xf32>
  %17 = iree_linalg_ext.sort dimension(0) ins(%row : tensor<4xf32>) outs(%row : tensor<4xf32>) {
  ^bb0(%left: f32, %right: f32):
    %less = arith.cmpf olt, %left, %right : f32
    iree_linalg_ext.yield %less : i1
  } -> tensor<4xf32>
  return
}

// -----

#layout = #hal.pipeline.layout<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer, "ReadOnly|Indirect">], flags = Indirect>
!rows = !iree_tensor_ext.dispatch.tensor<readwrite:tensor<?x8xf32>>
hal.executable private @executable {
  hal.executable.variant public @variant target(<"rocm", "rocm-hsaco-fb">) {
    hal.executable.export public @dispatch ordinal(0) layout(#layout) count(%device: !hal.device, %rows: index) -> (index, index, index) {
      %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice(%rows)
      hal.return %x, %y, %z : index, index, index
    }
    builtin.module {
      func.func @dispatch() {
        %c0 = arith.constant 0 : index
        %0 = hal.interface.constant.load layout(#layout) ordinal(0) : i32
        %1 = arith.index_castui %0 : i32 to index
        %2 = util.assume.int %1[<umin = 1, umax = 64>, <udiv = 4>] : index
        %rows = iree_tensor_ext.dispatch.workload.ordinal %2, 0 : index
        %id = hal.interface.workgroup.id[0] upper_bound 4 : index
        %3 = hal.interface.binding.subspan layout(#layout) binding(0) alignment(64) offset(%c0) flags("ReadOnly|Indirect") : !rows{%rows}
        %4 = iree_tensor_ext.dispatch.tensor.load %3, offsets = [%id, 0], sizes = [1, 8], strides = [1, 1] : !rows{%rows} -> tensor<1x8xf32>
        %5 = iree_gpu.barrier_region ins(%4 : tensor<1x8xf32>) {
        ^bb0(%shared: tensor<1x8xf32>):
          iree_gpu.yield %shared : tensor<1x8xf32>
        } : tensor<1x8xf32>
        %6 = iree_gpu.value_barrier %5 : tensor<1x8xf32>
        iree_tensor_ext.dispatch.tensor.store %6, %3, offsets = [%id, 0], sizes = [1, 8], strides = [1, 1] : tensor<1x8xf32> -> !rows{%rows}
        return
      }
      iree_codegen.dispatch_config @dispatch workgroup_size = [64, 1, 1] subgroup_size = 64 {
        %c1 = arith.constant 1 : index
        iree_codegen.yield %c1, %c1, %c1 : index, index, index
      }
    }
  }
}
util.func public @host(%view: !hal.buffer_view, %n: index, %s: f32) -> tensor<?x8xf32> {
  %0 = hal.tensor.import %view "input" : !hal.buffer_view -> tensor<?x8xf32>{%n}
  %1 = flow.dispatch.workgroups[%n](%0, %n) : (tensor<?x8xf32>{%n}, index) -> tensor<?x8xf32>{%n} =
      (%in: !iree_tensor_ext.dispatch.tensor<readonly:tensor<?x8xf32>>, %rows: index, %out: !iree_tensor_ext.dispatch.tensor<writeonly:tensor<?x8xf32>>) {
    flow.return
  }
  %2 = flow.dispatch.region -> (tensor<?x8xf32>{%n}) {
    flow.return %1 : tensor<?x8xf32>
  }
  %3 = flow.tensor.splat %s : tensor<?x8xf32>{%n}
  %4 = flow.tensor.update %3, %2[%n, %n] : tensor<?x8xf32>{%n} -> %2 as tensor<?x8xf32>{%n}
  util.return %4 : tensor<?x8xf32>
}
